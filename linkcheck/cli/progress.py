"""The progress bar that every command shares."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from linkcheck.text import printable

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a `(done, total)` callback. The bar is for slow work, and for a terminal's stderr."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return

    latest: tuple[int, int | None] = (0, None)
    finished = threading.Event()

    def update(done: int, total: int) -> None:
        nonlocal latest
        latest = done, total

    def draw() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,  # The report must stay on stdout.
        ) as bar:
            bar.console.show_cursor()  # A signal would end the process with it hidden.
            task = bar.add_task(printable(description), total=None)
            while not finished.wait(_REFRESH_SECONDS):
                done, total = latest
                bar.update(task, completed=done, total=total, refresh=True)

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield update
    finally:
        finished.set()
        drawer.join()
