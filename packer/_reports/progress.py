"""Live progress: a bar on a terminal, an occasional line in a log."""

import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from packer._reports.terminal import console, printable

_LOG_INTERVAL = 15


class Display:
    def __init__(self, total: int) -> None:
        self._console = console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, text, console=self._console, transient=True, refresh_per_second=2
        )
        self._task = self._bar.add_task("", total=total)
        self._total = total
        self._line, self._logged = "", time.monotonic() - _LOG_INTERVAL + 2
        self._said: set[str] = set()

    def say(self, text: str, style: str | None = None) -> None:
        if text not in self._said:
            self._said.add(text)
            self._console.print(printable(text), style=style, soft_wrap=True)

    def update(self, done: int, failed: int, running: int, waiting_for: str) -> None:
        text = f"{running} running, {failed} failed" + (f"; {waiting_for}" if waiting_for else "")
        if self._console.is_terminal:
            self._bar.update(self._task, completed=done, description=text)
            self._bar.start()
            return
        line = f"{done}/{self._total} done, {text}"
        if line != self._line and time.monotonic() - self._logged > _LOG_INTERVAL:
            self._line, self._logged = line, time.monotonic()
            self._console.print(line, soft_wrap=True)

    def close(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()
