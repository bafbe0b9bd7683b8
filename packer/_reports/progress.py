"""Live progress: a bar on a terminal, an occasional line in a log."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from packer._reports.terminal import console, printable

_LOG_INTERVAL = 15


@contextlib.contextmanager
def solving(trials: int) -> Iterator[Callable[[float], None]]:
    """Takes the share of the planner's effort that is used. A quick solve shows nothing."""
    screen = console(stderr=True)
    bar = Progress(console=screen, transient=True, auto_refresh=False)
    label = f"Planning {trials:,} trials"
    task = bar.add_task(label, total=1)
    due = time.monotonic() + (1 if screen.is_terminal else 5)

    def tell(share: float) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        if screen.is_terminal:
            bar.start()
            bar.update(task, completed=share, refresh=True)
        else:
            due = time.monotonic() + 5
            screen.print(f"{label}: {share:.0%} of the effort used")

    try:
        yield tell
    finally:
        if screen.is_terminal:
            bar.stop()


class Display:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, text, console=self._console, transient=True, refresh_per_second=2
        )
        self._task = self._bar.add_task("", total=0)
        self._total = 0
        self._line, self._logged = "", time.monotonic() - _LOG_INTERVAL + 2
        self._said: set[str] = set()

    def set_total(self, total: int) -> None:
        """Set the number of trials that this run has to finish."""
        self._total = total
        self._bar.update(self._task, total=total)

    def say(self, text: str, style: str | None = None) -> None:
        if text not in self._said:
            self._said.add(text)
            self._console.print(printable(text), style=style, soft_wrap=True)

    def update(self, done: int, failed: int, running: int, waiting_for: str) -> None:
        text = f"{running} running, {failed} failed" + (f"; {waiting_for}" if waiting_for else "")
        if self._console.is_terminal:
            self._bar.update(self._task, completed=done + failed, description=text)
            self._bar.start()
            return
        line = f"{done}/{self._total} done, {text}"
        if line != self._line and time.monotonic() - self._logged > _LOG_INTERVAL:
            self._line, self._logged = line, time.monotonic()
            self._console.print(line, soft_wrap=True)

    def close(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()
