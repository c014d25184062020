"""The manual's blocks of code, and a reader who types them in."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from archives import ROOT
from markdown_it import MarkdownIt

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


class Block(NamedTuple):
    page: str  # Such as "how-to/train".
    comment: str  # The one on the line above, if any.
    language: str
    text: str

    @property
    def is_excused(self):
        return bool(re.fullmatch(r"not run: \S.+", self.comment))

    @property
    def file_name(self):
        return self.comment.removeprefix("saved as ") if "saved as " in self.comment else None


def blocks_in(page, text):
    """All that Markdown shows as a block of code, be it indented, in a list or between tildes."""
    lines = ["", *text.splitlines()]
    for token in MarkdownIt().parse(text):
        if token.type in ("fence", "code_block"):
            comment = re.fullmatch(r"\s*<!-- (.*) -->", lines[token.map[0]])
            yield Block(page, comment[1] if comment else "", token.info, token.content)


def _name(path):
    return str(path.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


BLOCKS = [block for path in PAGES for block in blocks_in(_name(path), path.read_text())]


def is_run(block):
    """Whether `Reader.follow` runs or saves it."""
    return not block.is_excused and (block.language in ("sh", "python") or bool(block.file_name))


class Reader:
    """Follows pages in the folder of a `Site`, which must be the working one.

    `smaller` maps text in commands and saved files to what stands in for it.
    """

    def __init__(self, site, smaller):
        self.site, self.smaller = site, smaller
        self.printed = {}  # By command.
        self.names = {}  # By page, the variables that its Python leaves. No page sees another's.

    def follow(self, page, *, repeating=False):
        """Unless `repeating`, a command that an earlier page gave is skipped."""
        blocks = [block for block in BLOCKS if block.page == page and is_run(block)]
        assert blocks, page
        for block in blocks:
            if block.file_name:
                Path(block.file_name).write_text(self._made_smaller(block.text))
            elif block.language == "python":
                exec(compile(block.text, f"{page}.md", "exec"), self.names.setdefault(page, {}))
            else:
                for line in block.text.splitlines():
                    command = line.partition("  #")[0].strip()
                    if repeating or command not in self.printed:
                        self.printed[command] = self._run(self._made_smaller(command))

    def _made_smaller(self, text):
        for given, smaller in self.smaller.items():
            text = text.replace(given, smaller)
        return text

    def _run(self, line):
        """A plain `wx` command runs in this process, which spares it seconds of imports.

        `wx bench` does not, as this process has eight devices.
        """
        if re.fullmatch(r"wx (?!bench)[^|&<>$*~]*", line):
            done = self.site.command(*shlex.split(line)[1:])
        else:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            options = {"env": os.environ | {"PATH": path}, "timeout": 400}
            done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout
