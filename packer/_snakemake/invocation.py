"""What ``workflow/`` and the executor plugin call. All use of Snakemake's internals is here."""

import atexit
import contextlib
import logging
import os
import re
import secrets
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from packer._driver.driver import Driver
from packer._driver.round import review
from packer._manifest import load
from packer._model import BACKENDS, InputError, Sweep, Trial, suggest
from packer._reports import say
from packer._trials.expand import with_all_trials

NODE_RULE = "sweeppack_node"
_INCOMPLETE = "not every trial succeeded"
_CHATTER = re.compile(
    r"Select jobs to|Execute \d+ jobs|DAG of jobs will be|Updating checkpoint|Using shell|Reasons:"
    r"|The run involves checkpoint|Warning: the following output files of rule sweeppack_"
    rf"|Error in rule sweeppack_finish|.*{_INCOMPLETE}",
    re.DOTALL,
)
"""Snakemake's lines about our bookkeeping rules, which would bury the sweep's own progress."""
_ECHO = re.compile("Exiting because a job|At least one job did not")


@contextlib.contextmanager
def exit_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        say(str(error), "red", stderr=True)
        sys.exit(2)


@dataclass(frozen=True)
class RunRequest:
    """What ``sweeppack run`` has read and chosen, for the workflow that it then calls."""

    sweep: Sweep
    base: Path
    """The user's working folder."""
    only: Sequence[Trial] | None = None
    echoes: bool = False
    again: bool = False


class Invocation:
    """One Snakemake call. Its marker files carry a fresh token, so old ones never matter."""

    _current: ClassVar["Invocation | None"] = None
    handed_over: ClassVar[RunRequest | None] = None

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self.workflow = workflow
        self.backend = str(config.get("backend", "local"))
        with exit_on_bad_input():
            if self.backend not in BACKENDS:
                raise InputError(
                    f"unknown backend '{self.backend}'; {suggest(self.backend, BACKENDS)}"
                )
            manifest = Path(str(config.get("manifest", "sweep.yaml"))).expanduser()
            self.order = Invocation.handed_over or RunRequest(
                with_all_trials(load(manifest)), Path.cwd()
            )
        self.sweep = self.order.sweep
        self.markers = Path(".snakemake/sweeppack", re.sub(r"\W", "_", self.sweep.name))
        self.relative = os.path.relpath(self.sweep.results)
        if re.search("[{}]", self.relative):
            with exit_on_bad_input():
                fix = "rename it, or use `sweeppack run`"
                raise InputError(f"Snakemake cannot name {self.relative}, for its braces; {fix}")
        self.token = secrets.token_hex(4)
        self.is_open = self.incomplete = False
        Invocation._current = self
        if not workflow.output_settings.verbose:
            logging.getLogger("snakemake.logging").addFilter(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        message = str(record.msg)
        return not (_CHATTER.match(message) or (self.incomplete and _ECHO.search(message)))

    @staticmethod
    def in_progress() -> "Invocation":
        if Invocation._current is None:
            raise _failure("this Snakefile has no sweep; add `include: packer.WORKFLOW`")
        return Invocation._current

    @property
    def result_roots(self) -> str:
        """A pattern for the ways to write ``results/<name>``."""
        roots = self.relative, str(self.sweep.results)
        # Snakemake takes a brace for a wildcard, even in a constraint.
        return "|".join(re.escape(root) for root in roots if not re.search("[{}]", root))

    @property
    def trial_roots(self) -> str:
        """Trials may also be named as if the manifest were in the working folder."""
        return f"{self.result_roots}|{re.escape(f'results/{self.sweep.name}')}"

    @cached_property
    def driver(self) -> Driver:
        with exit_on_bad_input():
            only, order = self.order.only or self._targeted(), self.order
            return Driver(
                self.sweep, self.backend, only, order.base, echoes=order.echoes, again=order.again
            )

    def _targeted(self) -> list[Trial] | None:
        trials = {trial.id: trial for trial in self.sweep.trials}
        pattern = re.compile(rf"(?:{self.trial_roots})/trials/([^/]+)")
        matches = [
            pattern.fullmatch(os.path.normpath(t)) for t in self.workflow.dag_settings.targets
        ]
        keys = sorted({match[1] for match in matches if match})
        for key in keys:
            if key not in trials:
                fix = suggest(key, trials, "`sweeppack plan --json` lists the ids")
                raise InputError(f"the sweep '{self.sweep.name}' has no trial '{key}'; {fix}")
        return [trials[key] for key in keys] if keys and all(matches) else None

    @cached_property
    def needs(self) -> list[str]:
        """The input of every target. Snakemake asks many times; this runs once."""
        driver = self.driver
        executor = getattr(self.workflow, "executor_plugin", None)
        with exit_on_bad_input():
            if self.workflow.dryrun:
                review(self.sweep, self.backend, driver.trials if driver.is_part else None)
            elif executor and executor.name != "sweeppack":
                raise InputError("a sweep needs one of its profiles; add --profile profiles/local")
        last = sorted(self.markers.glob("*/finished"), key=os.path.getmtime)[-1:]
        if last and driver.is_idle:
            # The files that the last call used: Snakemake sees no change, here or downstream.
            if not self.workflow.dryrun:
                atexit.register(driver.say_last)
            return [str(last[0].with_name("asked")), str(last[0])]
        # `asked` is newer than an existing summary.csv, which would otherwise count as done.
        asked = self.markers / self.token / "asked"
        asked.parent.mkdir(parents=True)
        asked.touch()
        atexit.register(self._close)
        return [str(asked), str(asked.with_name("finished"))]

    def open(self) -> None:
        """Called when our executor starts, which is to say in a real run only."""
        # The executor knows node jobs alone, so a user's own rules run where Snakemake does.
        self.workflow.localrules(*(r.name for r in self.workflow.rules if r.name != NODE_RULE))
        if "needs" in vars(self) and (self.markers / self.token).exists():
            with exit_on_bad_input():
                self.driver.open()
            self.is_open = True

    def receipts(self, number: int) -> list[str]:
        folder = self.markers / self.token / f"round-{number}"
        return [str(folder / f"{name}.receipt") for name in self.driver.jobs_of(number)]

    def receipts_before(self, wildcards: Any, checkpoint: Any) -> list[str]:
        number = int(wildcards.round) - 1
        if not number:
            return []
        checkpoint.get(run=wildcards.run, round=number)
        return self.receipts(number)

    def all_receipts(self, wildcards: Any, checkpoint: Any) -> list[str]:
        """Walk the rounds until one is empty. ``get`` raises for one that is not planned yet."""
        number = 1
        while True:
            planned = checkpoint.get(run=wildcards.run, round=number).output[0]
            if not self.receipts(number):
                return [planned]
            number += 1

    def plan(self, number: int, output: str) -> None:
        Path(output).write_text("\n".join(self.driver.jobs_of(number)))

    def finish(self, output: str) -> None:
        self.driver.write_summary(merge=True)
        if not self.driver.is_complete:
            self.incomplete = True
            raise _failure(_INCOMPLETE)
        Path(output).touch()

    def tidy(self, target: str) -> None:
        """Where the results are elsewhere, Snakemake leaves an empty stand-in for the target."""

        def remove() -> None:
            with contextlib.suppress(OSError):
                if os.path.isfile(target) and not os.path.getsize(target):
                    os.unlink(target)
                os.removedirs(Path(target).parent)

        atexit.register(remove)

    def release(self, name: str) -> None:
        # Snakemake's own handler would wait for the jobs, which can take days.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self.driver.release(name)

    def cancel(self) -> None:
        if self.is_open:
            say("Cancelling the sweep's jobs", stderr=True)
            with exit_on_bad_input():
                self.driver.cancel()
            self.driver.write_summary()

    def _close(self) -> None:
        mine = self.markers / self.token
        if self.is_open:
            self.driver.say_last()
            for other in self.markers.iterdir():
                if other != mine and (other / "finished").exists():
                    shutil.rmtree(other, ignore_errors=True)
        if not (mine / "finished").exists():
            shutil.rmtree(mine, ignore_errors=True)


def _failure(message: str) -> Exception:
    from snakemake_interface_common.exceptions import WorkflowError

    error: Exception = WorkflowError(message)
    return error
