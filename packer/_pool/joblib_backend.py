"""Lets a ``joblib.Parallel`` hand all of its tasks to a pool at once, in batches."""

import contextlib
import math
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from joblib.parallel import ParallelBackendBase

from packer._model.units import parse_time
from packer._pool.on_node import Task, run_batch
from packer._pool.pool import Pool

_BATCH_SECONDS = 60
_BATCHES_ELSEWHERE = 32
"""On a cluster, when nothing says how long a task takes."""
_START_SECONDS = 2
"""About what it takes to start a sweep."""


class PoolBackend(ParallelBackendBase):  # type: ignore[misc]
    supports_retrieve_callback = True

    def __init__(self, pool: Pool | None, *, is_small: bool) -> None:
        """With no pool, small work starts in this process and leaves it only if it lasts."""
        super().__init__(nesting_level=0)
        self._pool, self._tries_here = pool or Pool(), pool is None and is_small
        self._waiting: list[tuple[list[Task], Callable[..., Any]]] = []

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        return 2

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: Any) -> int:
        self.parallel, parallel.pre_dispatch = parallel, "all"
        return 2

    def submit(self, func: Any, callback: Callable[..., Any]) -> None:
        self._waiting.append((list(func.items), callback))

    apply_async = submit

    def retrieve_result_callback(self, out: list[Any]) -> list[Any]:
        return out

    @contextlib.contextmanager
    def retrieval_context(self) -> Iterator[None]:
        """joblib enters this when it has submitted everything."""
        while self._waiting:
            self._run_waiting()
        yield

    def _run_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        tasks = [task for some, _ in waiting for task in some]
        results: list[Any] = []
        deadline = time.monotonic() + _START_SECONDS
        while self._tries_here and len(results) < len(tasks) and time.monotonic() < deadline:
            function, arguments, options = tasks[len(results)]
            results.append(function(*arguments, **options))
        found = iter(results + self._on_pool(tasks[len(results) :]))
        for some, callback in waiting:
            callback([next(found) for _ in some])

    def _on_pool(self, tasks: Sequence[Task]) -> list[Any]:
        if not tasks:
            return []
        pool, count = self._batched(len(tasks))
        need = pool._settings.get("resources")
        if isinstance(need, dict) and "timeout" in need:
            seconds = _seconds(need, "timeout") * math.ceil(len(tasks) / count)
            pool = pool._with(resources=need | {"timeout": f"{seconds:.3f}s"})
        # Neighbours in the list take about as long as each other, so they are dealt out in turn.
        places = [range(start, len(tasks), count) for start in range(count)]
        # Results are not kept: an estimator with no fixed seed must not get an earlier fit's.
        parent = pool._settings["results"]
        is_new = not parent.exists()
        parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.mkdtemp(prefix="search-", dir=parent)
        try:
            batches = [[tasks[at] for at in place] for place in places]
            answers = pool._with(results=Path(scratch)).map(run_batch, batches)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            if is_new and not any(parent.iterdir()):
                parent.rmdir()
        found: dict[int, Any] = {}
        for place, (results, caught) in zip(places, answers, strict=True):
            found.update(zip(place, results, strict=True))
            for message, category in caught:
                warnings.warn(message, category, stacklevel=2)
        return [found[at] for at in range(len(tasks))]

    def _batched(self, tasks: int) -> tuple[Pool, int]:
        """The pool's ``resources.time`` is that of one task, and becomes that of a batch."""
        pool = self._pool
        need = pool._settings.get("resources")
        if callable(need):
            raise ValueError("a search's pool takes fixed resources, not a function of the item")
        need = need if isinstance(need, dict) else {}
        if need.get("time", "auto") != "auto":
            each = _seconds(need, "time")
            size = max(1, int(_BATCH_SECONDS / each))
            count = max(math.ceil(tasks / size), min(tasks, _cores()))
            seconds = f"{each * math.ceil(tasks / count):.3f}s"
            return pool._with(resources=need | {"time": seconds}), count
        if "nodes" in pool._settings or need.keys() & {"gpus", "gpu_memory"}:
            return pool, min(tasks, _BATCHES_ELSEWHERE)
        cpus = need.get("cpus", 1)
        slots = max(1, int(_cores() / (cpus if isinstance(cpus, int | float) and cpus else 1)))
        return pool, slots if tasks >= 4 * slots else tasks


def _seconds(need: dict[str, Any], key: str) -> float:
    try:
        return parse_time(str(need[key]))
    except ValueError:
        raise ValueError(f"resources.{key} is {need[key]!r}; give it a unit, as in '5m'") from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
