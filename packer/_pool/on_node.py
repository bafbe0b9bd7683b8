"""Functions that front ends send to the nodes. They go by value, as no node has sweeppack."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

Task = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]


def run_batch(tasks: Sequence[Task]) -> tuple[list[Any], list[tuple[str, type[Warning]]]]:
    """Run the tasks, and return their results and the warnings for the caller to see."""
    with warnings.catch_warnings(record=True) as caught:
        results = [function(*arguments, **options) for function, arguments, options in tasks]
    return results, list(dict.fromkeys((str(w.message), w.category) for w in caught))


def run_hydra_job(
    config: Any, env: dict[str, Any], *, task: Any, context: Any, state: Any, home: str | None
) -> Any:
    """Run one job of a Hydra multirun, in ``home``, the user's working folder.

    Without a ``home``, the user's disk is out of reach and the job's folder is made on the node.
    """
    from hydra.core.singleton import Singleton
    from hydra.core.utils import run_job, setup_globals

    os.environ.update({name: str(text) for name, text in env.items() if text is not None})
    Singleton.set_state(state)
    setup_globals()
    if home:
        os.chdir(home)
    else:
        config.hydra.runtime.cwd = os.getcwd()
        config.hydra.sweep.dir = os.environ["SWEEPPACK_OUTPUT_DIR"]
        config.hydra.sweep.subdir = "hydra"
    returned = run_job(
        task_function=task,
        config=config,
        job_dir_key="hydra.sweep.dir",
        job_subdir_key="hydra.sweep.subdir",
        hydra_context=context,
    )
    if returned.status.name == "FAILED":
        raise returned._return_value
    return returned


cloudpickle.register_pickle_by_value(sys.modules[__name__])
