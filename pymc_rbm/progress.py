"""The progress bar of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


@contextmanager
def progress_bar(title: str, total: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar towards `total`."""
    if not shown:
        yield lambda _: None
        return
    columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
