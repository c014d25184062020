"""The parts of a URL, and its public form, which holds no password or token.

Any value in a query may be a secret, so none is ever shown. A query may also be all that tells one
file from another, as in `get?year=2019`. The public form therefore ends in a digest of the query,
apart from its known credentials: an address that is signed anew stays the same address.
"""

import re
from typing import Any, NamedTuple

from wx_catalog.hashing import digest

_BUCKET_SCHEMES = ("s3", "gs", "az")
_LOGIN = re.compile(r"[^/?#]*@")
# A password with a bare "/", "?" or "#". What follows its colon is no port number.
_UNESCAPED_LOGIN = re.compile(r"[^/?#:\[]*:(?!\d+(?:[/?#]|$)).*@", re.DOTALL)
_QUERY = re.compile(r"\?|#(?=\w*token=)")
_BUCKET_QUERY = re.compile(r"\?(?=[\w.-]+=)")  # Any other "?" there is a wildcard.
_DIGEST = re.compile(r"id-[0-9a-f]{12}")
_URL_IN_TEXT = re.compile(r"""\b[a-z][a-z0-9+.-]{0,20}://[^\s'"]*[^\s'":,.)]""", re.IGNORECASE)

# The items of a query that grant access, or ask for a download, and do not choose a file.
_CREDENTIAL = re.compile(
    r"""
    ( x-(amz|goog|oss)-[\w-]+ | response-[\w-]+ | temp_url_\w+ | key-pair-id | policy
    | [\w-]*(token|signature|secret|password|credentials?|expires|expiry)_*
    | [\w-]*(api|app|access|auth|license|subscription)[-_]?(key|key[-_]?id|id)
    | sig | auth | authorization | jwt | hmac | pwd | passwd | ticket | j?session([-_]?id)?
    )=.*
    | key=(?!\d+$)[\w-]+  # A number, or a name with a suffix, is the key of an object.
    | (download|dl|raw)(=1|=true|=)? | alt=media
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The other items of Azure's signatures. Their names are too short to go by without a `sig`.
_AZURE_CREDENTIAL = re.compile(r"(s[veptrsi]|s(pr|ip|rt|dd|es)|sk\w{1,4}|s\w{1,2}id|rsc\w)=.*")


class Address(NamedTuple):
    """A URL in its parts, each as it was typed."""

    scheme: str
    login: str  # "user:password", or a token, or nothing.
    path: str  # From the host or the bucket on.
    query: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Split a URL of any scheme, even a malformed one."""
        scheme, _, rest = url.partition("://")
        found = _LOGIN.match(rest) or _UNESCAPED_LOGIN.match(rest)
        login = found[0] if found else ""
        query_start = _BUCKET_QUERY if scheme in _BUCKET_SCHEMES else _QUERY
        path, *query = query_start.split(rest.removeprefix(login), maxsplit=1)
        return cls(scheme, login.removesuffix("@"), path, "".join(query))

    @property
    def whole(self) -> str:
        """The URL to send, with its secrets."""
        login = f"{self.login}@" if self.login else ""
        query = f"?{self.query}" if self.query else ""
        return f"{self.scheme}://{login}{self.path}{query}"

    @property
    def host(self) -> str:
        """The server with its port, or the bucket."""
        return self.path.partition("/")[0]

    @property
    def user(self) -> str:
        """The login without its password."""
        return self.login.partition(":")[0]

    @property
    def credentials(self) -> list[str]:
        """The `name=value` items of the query that are known not to choose a file."""
        items = self.query.split("&")
        credentials = [item for item in items if _CREDENTIAL.fullmatch(item)]
        if any(item.startswith("sig=") for item in items):
            credentials += [item for item in items if _AZURE_CREDENTIAL.fullmatch(item)]
        return credentials

    @property
    def choices(self) -> list[str]:
        """The other items of the query, which may choose a file."""
        credentials = self.credentials
        return [item for item in self.query.split("&") if item and item not in credentials]

    @property
    def has_hidden_query(self) -> bool:
        """Whether it is a public form, in which a digest stands for the query."""
        return bool(_DIGEST.fullmatch(self.query))

    def public(self, distinction: str = "") -> str:
        """The URL to show or record. A `distinction` tells it from one that would look the same."""
        url = f"{self.scheme}://{self.path}"
        if self.has_hidden_query:
            return f"{url}?{self.query}"
        if distinction or self.choices:
            return f"{url}?id-{digest([self.choices, distinction], 12)}"
        return url

    def with_items(self, items: list[str]) -> "Address":
        """A copy whose query also has these items, apart from those whose names it has."""
        own = self.query.split("&") if self.query else []
        names = {item.partition("=")[0] for item in own}
        added = [item for item in items if item and item.partition("=")[0] not in names]
        return self._replace(query="&".join(own + added))


def public_address(address: str) -> str:
    """A URL without its secrets. A local path stays as it is."""
    return Address.parse(address).public() if "://" in address else address


def public_settings(settings: Any) -> Any:
    """A copy of settings in JSON's types, with each URL in its public form."""
    if isinstance(settings, dict):
        return {key: public_settings(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return [public_settings(value) for value in settings]
    return public_address(settings) if isinstance(settings, str) else settings


def without_secrets(message: str) -> str:
    """A message, such as another library's, with each URL in its public form."""
    return _URL_IN_TEXT.sub(lambda url: public_address(url[0]), message)
