"""A progress bar on a terminal. Elsewhere, nothing is shown."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes the number of finished runs, and a line about them."""
    if not sys.stderr.isatty():
        yield lambda done, status: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        row = bar.add_task("", total=total)
        yield lambda done, status: bar.update(row, completed=done, description=status)
