"""A progress bar: on standard error in a terminal, below the cell in a notebook, else nowhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from rich import progress as bars
from rich.console import Console

Advance = Callable[[int], None]
Show = Callable[[str, float | None], None]  # Takes a title and the share done, or None at the end.

_SECONDS_BETWEEN_UPDATES = 0.25
_forwarding: list[Show] = []


@contextmanager
def progress(title: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
    """Yield a thread-safe function that advances the bar. Without a title, none is shown."""
    if not (title and total):
        yield lambda _: None
    elif _forwarding:
        with _counted(_forwarding[-1], title, total) as advance:
            yield advance
    elif in_notebook():
        with _counted(NotebookBar().show, title, total) as advance:
            yield advance
    else:
        with _terminal_bar(title, total, in_bytes) as advance:
            yield advance


def forward_progress(show: Show) -> None:
    """Pass this process's progress on, for the process that launched it to show."""
    _forwarding.append(show)


def in_notebook() -> bool:
    """Whether this process is a Jupyter kernel. It does not import IPython to find out."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookBar:
    """A bar in plain HTML, which needs no widgets. It goes away at the end of a `with` block."""

    def __init__(self) -> None:
        self._handle: Any = None

    def __enter__(self) -> "NotebookBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.show("", None)

    def show(self, title: str, share: float | None) -> None:
        """Show or move the bar, or take it away for a share of None."""
        bundle = {"text/html": "", "text/plain": ""}
        if share is not None:
            bar = f'<progress value="{share:.3f}"></progress>'
            bundle["text/html"] = f"{escape(title)} {bar} {share:.0%}"
            bundle["text/plain"] = f"{title}: {share:.0%}"
        if self._handle is not None:
            self._handle.update(bundle, raw=True)
        elif share is not None:
            display = sys.modules["IPython.display"].display
            self._handle = display(bundle, raw=True, display_id=True)


@contextmanager
def _counted(show: Show, title: str, total: int) -> Iterator[Advance]:
    lock = threading.Lock()
    done = 0
    shown_at = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, shown_at
        with lock:
            done += amount
            if time.monotonic() - shown_at >= _SECONDS_BETWEEN_UPDATES:
                shown_at = time.monotonic()
                show(title, done / total)

    show(title, 0)
    try:
        yield advance
    finally:
        show(title, None)


@contextmanager
def _terminal_bar(title: str, total: int, in_bytes: bool) -> Iterator[Advance]:
    console = Console(stderr=True)
    amounts = (
        [bars.DownloadColumn(), bars.TransferSpeedColumn()]
        if in_bytes
        else [bars.MofNCompleteColumn()]
    )
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *amounts,
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    ) as display:
        task = display.add_task(title, total=total)
        yield lambda amount: display.advance(task, amount)
