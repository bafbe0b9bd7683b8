"""Builds the spec that tells a runner what its job is."""

import glob
import math
from collections.abc import Mapping

from packer._backends import Backend
from packer._manifest import Command
from packer._model import Alone, Job, NodeType, Placement, Sweep
from packer._protocol.spec import (
    AloneProfile,
    Checkpoint,
    CodeSpec,
    FailurePolicy,
    GpuActivity,
    JobSpec,
    NodeSpec,
    ObjectiveSpec,
    Scores,
    TrialSpec,
)
from packer._snapshot.snapshot import Snapshot


def write_code(snapshot: Snapshot) -> CodeSpec:
    """Store the snapshot in the result folder, and return its description."""
    return CodeSpec(
        archive=snapshot.write(),
        hash=snapshot.code_hash,
        inputs_hash=snapshot.inputs_hash,
        commit=snapshot.commit,
        links=snapshot.links,
    )


def job_spec(
    sweep: Sweep,
    backend: Backend,
    job: Job,
    *,
    name: str,
    code: CodeSpec,
    failures: FailurePolicy,
    peer_scores: Mapping[str, Scores],
    runs_pilots: bool,
) -> JobSpec:
    """Describe a planned job. The keywords are what depends on the call and its course so far."""
    node, command = job.node, Command(sweep.command)
    time_limit = node.max_time - node.startup if node.max_time else None
    checkpoint = objective = None
    if resumable := sweep.resumable:
        checkpoint = Checkpoint(resumable.signal, resumable.notice_for(time_limit or math.inf))
    if wanted := sweep.objective:
        objective = ObjectiveSpec(wanted.metric, wanted.pattern, wanted.maximize)
    merge = sweep.data.merge if sweep.data else None
    discard = list(sweep.discard)
    if merge and discard:
        discard.append(f"!/{glob.escape(merge)}")
    return JobSpec(
        name=name,
        node=_node_spec(job, backend),
        scheduler=backend.scheduler,
        code=code,
        inputs={key: data.path for key, data in sweep.inputs.items()},
        setup=sweep.setup,
        setup_env={
            k: text for k, text in sweep.env.items() if text is not None and "{" not in text
        },
        failures=failures,
        time_limit=time_limit,
        checkpoint=checkpoint,
        objective=objective,
        early_stopping=sweep.early_stopping,
        peer_scores=dict(peer_scores),
        merge=merge,
        discard=discard,
        runs_pilots=runs_pilots,
        trials=[trial_spec(sweep, command, node, placed) for placed in job.placements],
    )


def _node_spec(job: Job, backend: Backend) -> NodeSpec:
    node, allocation = job.node, backend.allocation(job)
    return NodeSpec(
        name=node.name,
        gpus=job.gpus,
        gpu_memory=node.gpu_memory,
        cpus=allocation.cpus,
        memory=allocation.memory,
        max_per_gpu=node.max_per_gpu,
        speed=node.speed,
        mps=node.mps,
    )


def trial_spec(sweep: Sweep, command: Command, node: NodeType, placed: Placement) -> TrialSpec:
    """Describe a trial that is placed on that node type."""
    trial, resources = placed.trial, placed.trial.resources
    return TrialSpec(
        id=trial.id,
        gpus=placed.gpus,
        start=placed.start_s,
        time=node.time_of(resources),
        params=trial.data,
        texts={name: value.text for name, value in trial.params.items()},
        command=command.render(trial),
        env={
            name: Command.render_variable(text, trial, sweep.inputs)
            for name, text in sweep.env.items()
            if text is not None
        },
        resources=resources.given(),
        compute=resources.compute,
        alone=_alone_on(node, resources.alone) if resources.alone else None,
        timeout=resources.timeout,
        shard=trial.shard.name if trial.shard else None,
    )


def _alone_on(node: NodeType, alone: Alone) -> AloneProfile:
    """Return what the runner compares a trial with. Readings hold for one node type only."""
    activity = GpuActivity(*alone.activity) if alone.node == node.name else GpuActivity()
    time, start_up = alone.time / node.speed, alone.start_up / node.speed
    return AloneProfile(time, start_up, activity, alone.is_timed)
