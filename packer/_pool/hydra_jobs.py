"""What the Hydra launcher does: a multirun's jobs, as calls on a pool."""

import contextlib
import copy
import logging
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from omegaconf import open_dict, read_write

from packer._pool.on_node import run_hydra_job
from packer._pool.pool import Pool

log = logging.getLogger("sweeppack")


def launch(
    settings: dict[str, Any],
    context: Any,
    task: Any,
    config: Any,
    overrides: Sequence[Sequence[str]],
    first: int,
) -> list[JobReturn]:
    setup_globals()
    configure_log(config.hydra.hydra_logging, config.hydra.verbose)
    folder = Path(str(config.hydra.sweep.dir)).absolute()
    log.info(f"Launching {len(overrides)} jobs with sweeppack, profile {settings['profile']}")
    jobs = []
    for number, own in enumerate(overrides, first):
        log.info(f"\t#{number} : {' '.join(filter_overrides(own))}")
        jobs.append(context.config_loader.load_sweep_config(config, list(own)))
        with open_dict(jobs[-1]):
            jobs[-1].hydra.job.id = jobs[-1].hydra.job.num = number
    # Hydra runs a job again when it is asked to, so no earlier result may stand in for it.
    env: dict[str, Any] = {"SWEEPPACK_LAUNCH": secrets.token_hex(4)}
    own_envs = [_env(job) for job in jobs]
    # What all jobs share is set before Python starts, in time for anything that reads it.
    for name, text in own_envs[0].items() if jobs else ():
        if all(name in other and other[name] == text for other in own_envs):
            env[name] = text
    varied = [{k: text for k, text in own.items() if k not in env} for own in own_envs]
    mine: dict[str, Any] = {"resources": _resources, "env": env, "results": folder / ".sweeppack"}
    pool = Pool(**settings | mine)
    home = str(Path.cwd()) if pool._shares_disk else None
    shared = {"task": task, "context": context, "state": Singleton.get_state(), "home": home}
    returned: dict[int, JobReturn] = {}
    with pool._calls(run_hydra_job, list(zip(jobs, varied, strict=True)), shared) as calls:
        for index, value, raised in calls.results():
            returned[index] = _failure(jobs[index], value) if raised else value
            made = calls.folder_of(index) / "hydra"
            if not home and made.is_dir():
                target = _output_dir(jobs[index])
                shutil.copytree(made, target, dirs_exist_ok=True)
                shutil.rmtree(made)
                returned[index].working_dir = str(target if config.hydra.job.chdir else Path.cwd())
    return [returned[index] for index in range(len(jobs))]


def _resources(job: Any, _: object) -> Any:
    need = job.hydra.launcher.resources
    if isinstance(need, str):
        return need
    return {key: need[key] for key in need if need[key] is not None}


@contextlib.contextmanager
def _as_current(job: Any) -> Iterator[None]:
    """For interpolations such as ``${hydra:job.num}``."""
    current = HydraConfig.instance()
    before = current.cfg
    current.set_config(job)
    try:
        yield
    finally:
        current.cfg = before


def _env(job: Any) -> dict[str, Any]:
    with _as_current(copy.deepcopy(job)):  # Hydra makes the current config read-only.
        return dict(job.hydra.launcher.env or {})


def _output_dir(job: Any) -> Path:
    with _as_current(job):
        return Path(str(job.hydra.sweep.dir), str(job.hydra.sweep.subdir)).absolute()


def _failure(job: Any, error: BaseException) -> JobReturn:
    own = copy.deepcopy(job)
    with read_write(own), open_dict(own):
        del own["hydra"]
    overrides = list(job.hydra.overrides.task)
    return JobReturn(overrides, own, job, None, job.hydra.job.name, JobStatus.FAILED, error)
