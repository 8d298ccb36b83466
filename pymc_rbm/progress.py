"""The progress bar of long calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich import progress
from rich.console import Console


def ignore(amount: float) -> None:
    """Stand in for a bar."""


@contextmanager
def progress_bar(
    title: str, total: float, shown: bool, patient: bool = True
) -> Iterator[Callable[..., None]]:
    """Yield a function that advances a bar towards `total`. A `patient` one waits a second.

    Given a `stage`, the function retitles the bar, and counts its amount from zero.
    """
    due, done = time.monotonic() + patient, 0.0
    bars: list[progress.Progress] = []

    def advance(amount: float, stage: str | None = None) -> None:
        nonlocal done
        done = amount if stage else done + amount
        if shown and not bars and time.monotonic() >= due:
            columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
            bars.append(
                stack.enter_context(
                    progress.Progress(*columns, console=Console(stderr=True), transient=True)
                )
            )
            bars[0].add_task(title, total=total)
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done, description=stage)

    with ExitStack() as stack:
        yield advance
