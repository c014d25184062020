"""What a folder on a web server holds, going by the links on its index pages."""

import re
from html.parser import HTMLParser
from urllib.parse import SplitResult, unquote, urldefrag, urljoin, urlsplit

from wx_catalog.storage.client import Listing

_PAGING_QUERY = re.compile(
    r"(^|[&;])(p|pg|\w*page\w*|offset|start\w*|skip|from|after|marker|cursor|continuation[\w-]*)=",
    re.IGNORECASE,
)
_INDEX_NAME = re.compile(r"|index\.(html?|php|cgi|jsp|aspx?)", re.IGNORECASE)
_NEXT_WORDS = re.compile(r"\W*(next|more|older)\b", re.IGNORECASE)


class _LinkParser(HTMLParser):
    """Gathers the targets of a page's links, and of those that say that they lead on."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.onward: list[str] = []
        self._base = address
        self._open_link: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if "href" not in attributes:
            return
        try:
            target = urldefrag(urljoin(self._base, attributes["href"].strip())).url
        except ValueError:  # No browser could follow it either.
            return
        if "next" in attributes.get("rel", "").lower().split():
            self.onward.append(target)
        if tag == "base":
            self._base = target
        elif tag != "link":  # That is a style sheet or an icon.
            self.targets.append(target)
            self._open_link = target

    def handle_data(self, data: str) -> None:
        # A file may be called "next_day.nc", but then its link's text is its name.
        link = self._open_link
        if link and _NEXT_WORDS.match(data) and data.strip() not in unquote(link):
            self.onward.append(link)

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._open_link = None


class FolderIndex:
    """The links of one folder's pages. `address` is the folder's, after any redirection."""

    def __init__(self, address: str) -> None:
        folder = urlsplit(address)
        self._host = folder.hostname
        self._path = unquote(folder.path).rpartition("/")[0] + "/"
        self._queries: dict[str, set[str]] = {}  # By name. A plain link has the query "".
        self._elsewhere: set[str] = set()

    def add_page(self, address: str, page: str, next_page: str | None) -> list[str]:
        """Take in a page's links, and return the addresses of the folder's further pages.

        `next_page` is what the reply's headers give. Some servers offer a next page for ever, so
        one that lists nothing new leads nowhere.
        """
        parser = _LinkParser(address)
        parser.feed(page)
        parser.close()
        onward = parser.onward + ([urljoin(address, next_page)] if next_page else [])
        further = [target for target in onward if self._name_of(urlsplit(target)) is not None]
        this_page = self._name_of(urlsplit(address))
        count_before = self._link_count()
        for target in parser.targets:
            link = urlsplit(target)
            name = self._name_of(link)
            if name is not None and (name == this_page or _INDEX_NAME.fullmatch(name)):
                if _PAGING_QUERY.search(link.query):
                    further.append(target)
            elif name and re.fullmatch(r"[^/]+/?", name):
                self._queries.setdefault(name, set()).add(link.query)
            elif link.scheme in ("http", "https", "ftp"):
                self._elsewhere.add(target)
        return further if self._link_count() > count_before else []

    def listing(self) -> Listing:
        """All that the pages have listed."""
        queries = {name: sorted(each) for name, each in self._queries.items() if "" not in each}
        return Listing(dict.fromkeys(self._queries), queries, sorted(self._elsewhere))

    def _link_count(self) -> int:
        return sum(map(len, self._queries.values()))

    def _name_of(self, link: SplitResult) -> str | None:
        """A link's path from the folder on, or None if it leads out of the folder.

        Behind a proxy, links have another scheme or port. On Windows, they have another case.
        """
        path = unquote(link.path)
        start, name = path[: len(self._path)], path[len(self._path) :]
        if link.hostname != self._host:
            return None
        if path.lower() == self._path.lower().removesuffix("/"):
            return ""
        return name if start.lower() == self._path.lower() else None
