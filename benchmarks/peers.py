"""Other ways to pack, and plans replayed with times that differ from the estimates."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pulp

from benchmarks.workloads import Workload
from packer._model import Job, NodeType, Plan, Trial
from packer._planning import make_plan
from packer._planning.ilp.solver import HighsSolver
from packer._runner.dispatch import Capacity, Dispatcher, Need, QueuedTrial

Times = Mapping[str, float]
"""Each trial's real time at speed 1."""


def _need(trial: Trial) -> Need:
    """Describe a trial as the runner's dispatcher sees it."""
    need = trial.resources
    share = need.gpus if need.gpus < 1 else 0
    return Need(need.whole_gpus, share, need.gpu_memory, need.cpus, need.memory)


def _capacity(node: NodeType, gpus: int) -> Capacity:
    """Describe an empty node as the runner's dispatcher sees it."""
    cpus, memory = node.cpus or math.inf, node.memory or math.inf
    return Capacity(cpus, memory, [node.gpu_memory] * gpus, node.max_per_gpu or 1e9)


def _limits(node: NodeType, workload: Workload, real: Times) -> tuple[float, float]:
    """Return a job's time for trials, and when those still running are killed.

    Where one trial alone can overrun the limit, it would be killed for ever, so none is.
    """
    limit = (node.max_time or math.inf) - node.startup
    longest = max(real[trial.id] for trial in workload.trials) / node.speed
    return limit, limit if longest <= limit else math.inf


def _bill(workload: Workload, node: NodeType, length: float) -> float:
    """Return the node-hours or the cost of a job of that length."""
    weight = (node.price or 0) if workload.goal.minimize == "cost" else 1
    return weight * (node.startup + length) / 3600


def greedy(workload: Workload, real: Times, *, longest_first: bool) -> float:
    """Return the value of starting whatever fits, in the order of arrival or of length.

    Both get their best case: one node drains the queue before the next is rented, and the best
    type comes first. Longest-first knows the estimates, and starts nothing that would pass the
    job's limit. First-come knows none, so what runs at the limit is killed and starts again.
    """
    queue = list(workload.trials)
    if longest_first:
        queue.sort(key=lambda trial: -trial.resources.time)
    nodes = workload.nodes
    orders = [[first, *(node for node in nodes if node is not first)] for first in nodes]
    return min(_run_queue(workload, queue, order, real, longest_first) for order in orders)


def _run_queue(
    workload: Workload,
    queue: list[Trial],
    nodes: Sequence[NodeType],
    real: Times,
    knows_times: bool,
) -> float:
    """Run jobs on each node type in turn until the queue is empty, and return their value."""
    total, deadline = 0.0, workload.goal.deadline or math.inf
    for node in nodes:
        limit, kill = _limits(node, workload, real)
        for _ in range(node.max_count or len(queue)):
            clock = 0.0
            while queue:
                time = min(limit, deadline - clock - node.startup)
                length, done = _greedy_job(node, queue, real, time, kill, knows_times)
                if not done:
                    break
                total += _bill(workload, node, length)
                clock += node.startup + length
                queue = [trial for trial in queue if trial.id not in done]
            if not clock:
                break
    return math.inf if queue else total


def _greedy_job(
    node: NodeType,
    queue: Sequence[Trial],
    real: Times,
    limit: float,
    kill: float,
    knows_times: bool,
) -> tuple[float, set[str]]:
    """Run one job from the queue, and return its length and the trials that it finished."""
    lines: dict[Need, list[tuple[int, Trial]]] = {}
    for order, trial in reversed(list(enumerate(queue))):
        if not node.lacks(trial.resources):
            lines.setdefault(_need(trial), []).append((order, trial))
    free, now, done = _capacity(node, node.gpus), 0.0, set[str]()
    running: list[tuple[float, str, Need, tuple[int, ...]]] = []
    while True:
        heads = [(line[-1][0], need) for need, line in lines.items() if line]
        heapq.heapify(heads)
        while heads:
            need = heapq.heappop(heads)[1]
            trial = lines[need][-1][1]
            # Where nothing is killed, first-come keeps to the estimates, or it would gain a wave.
            ignores_limit = not knows_times and kill < math.inf and now < limit
            if ignores_limit or now + node.time_of(trial.resources) <= limit + 1e-6:
                gpus = free.find(need, tuple(range(trial.resources.gpu_count)))
                if gpus is None:
                    continue
                free.take(need, gpus)
                heapq.heappush(running, (now + real[trial.id] / node.speed, trial.id, need, gpus))
            lines[need].pop()
            if lines[need]:
                heapq.heappush(heads, (lines[need][-1][0], need))
        if not running or running[0][0] > kill + 1e-6:
            return (kill if running else now), done
        now = running[0][0]
        while running and running[0][0] <= now + 1e-9:
            _, name, need, gpus = heapq.heappop(running)
            free.take(need, gpus, -1)
            done.add(name)


def replay(workload: Workload, plan: Plan, real: Times) -> float:
    """Return a plan's value when the runner's own rule runs it with these real times.

    What a job's limit cuts off is planned again, as in a run.
    """
    total = 0.0
    while True:
        left: list[Trial] = []
        for job in plan.jobs:
            length, done = _replay_job(job, real, *_limits(job.node, workload, real))
            total += _bill(workload, job.node, length)
            left += [placed.trial for placed in job.placements if placed.trial.id not in done]
        if not left:
            return total
        plan = make_plan(left, workload.nodes, replace(workload.goal, deadline=None, effort=0.1))


def _replay_job(job: Job, real: Times, limit: float, kill: float) -> tuple[float, set[str]]:
    """Run one planned job, and return its length and the trials that it finished."""
    node = job.node
    tickets = [
        QueuedTrial(p.trial.id, _need(p.trial), node.time_of(p.trial.resources), p.gpus)
        for p in job.placements
    ]
    rule = Dispatcher(_capacity(node, job.gpus), tickets)
    now, done = 0.0, set[str]()
    running: list[tuple[float, str]] = []
    while True:
        for ticket in rule.starts(now, limit - now):
            heapq.heappush(running, (now + real[ticket.id] / node.speed, ticket.id))
        if not running or running[0][0] > kill + 1e-6:
            return (kill if running else now), done
        now = running[0][0]
        while running and running[0][0] <= now + 1e-9:
            _, name = heapq.heappop(running)
            done.add(name)
            rule.finish(rule.running[name], now)


def assignment_ilp(workload: Workload, seconds: float) -> float | None:
    """Solve the textbook ILP, with a binary for each trial and wave, on the first node type.

    A wave lasts as long as its longest trial. None if the model is too large or finds no plan.
    """
    node, trials = workload.nodes[0], sorted(workload.trials, key=lambda t: -t.resources.time)
    if len(trials) > 130 or len(workload.nodes) > 1:
        return None
    model = pulp.LpProblem("assign", pulp.LpMinimize)
    places: list[list[pulp.LpVariable]] = [[] for _ in trials]
    leads = [model.add_variable(f"lead{w}", cat=pulp.LpBinary) for w in range(len(trials))]
    for wave, lead in enumerate(leads):
        rows: dict[tuple[str, int], list[pulp.LpAffineExpression]] = {}
        for index in range(wave, len(trials)):
            for gpu, claims in _claims(trials[index], node):
                places[index].append(model.add_variable(f"x{index}_{wave}_{gpu}", cat="Binary"))
                for key, part in claims.items():
                    rows.setdefault(key, []).append(part * places[index][-1])
        for row in rows.values():
            model += pulp.lpSum(row) <= lead
    for options in places:
        model += pulp.lpSum(options) == 1
    times = [node.time_of(trial.resources) for trial in trials]
    model += pulp.lpDot(times, leads)
    model.solve(HighsSolver(msg=False, threads=1, timeLimit=seconds))
    if any(round(sum(x.value() for x in options)) != 1 for options in places):
        return None
    jobs: list[float] = []
    limit = (node.max_time or math.inf) - node.startup
    waves = [time for time, lead in zip(times, leads, strict=True) if lead.value() > 0.5]
    for time in waves:
        with_room = [index for index, length in enumerate(jobs) if length + time <= limit]
        if with_room:
            jobs[with_room[0]] += time
        else:
            jobs.append(time)
    return sum(_bill(workload, node, length) for length in jobs)


def _claims(trial: Trial, node: NodeType) -> Iterator[tuple[int, dict[tuple[str, int], float]]]:
    """Yield each first GPU that a trial may have, and its part of each resource there."""
    need = trial.resources
    size = need.gpu_count
    firsts = range(0, node.gpus - size + 1, size) if size else range(1)
    for first in firsts:
        claims = {("cpus", 0): need.cpus / (node.cpus or math.inf)}
        claims["memory", 0] = need.memory / (node.memory or math.inf)
        for gpu in range(first, first + size):
            claims["share", gpu] = min(1, need.gpus)
            claims["gpu_memory", gpu] = 1 if need.whole_gpus else need.gpu_memory / node.gpu_memory
        yield first, claims
