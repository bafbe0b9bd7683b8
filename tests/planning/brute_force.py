"""The true optimum of a tiny sweep, by trying everything. It shares nothing with the planner."""

import functools
import itertools
import math


def optimum(trials, nodes, goal):
    """The least value of the objective; infinite if no plan keeps the limits."""

    @functools.cache
    def options(group):
        needs = [trials[index].resources for index in group]
        found = []
        for node in nodes:
            for gpus in range(node.gpus + 1) if goal.minimize == "gpu-hours" else [node.gpus]:
                duration = node.startup + _shortest(needs, node, gpus) / node.speed
                if duration <= (node.max_time or 1e18) + 1e-6:
                    found.append((node, gpus, duration))
        return found

    best = math.inf
    for groups in _partitions(tuple(range(len(trials)))):
        for jobs in itertools.product(*map(options, groups)):
            end = max(
                _makespan([d for n, _, d in jobs if n is node], node.max_count) for node in nodes
            )
            values = {
                "node-hours": sum(d for _, _, d in jobs) / 3600,
                "gpu-hours": sum(g * d for _, g, d in jobs) / 3600,
                "cost": sum(n.price * d for n, _, d in jobs) / 3600,
                "time": end,
            }
            if (
                end <= (goal.deadline or 1e18) + 1e-6
                and values["cost"] <= (goal.budget or 1e18) + 1e-9
            ):
                best = min(best, values[goal.minimize])
    return best


def _partitions(items):
    if not items:
        yield []
        return
    for rest in _partitions(items[1:]):
        yield [(items[0],), *rest]
        for at, group in enumerate(rest):
            yield [*rest[:at], (items[0], *group), *rest[at + 1 :]]


def _makespan(durations, count):
    if not count or len(durations) <= count:
        return max(durations, default=0)
    return min(
        max(
            sum(d for d, on in zip(durations, choice, strict=True) if on == node)
            for node in range(count)
        )
        for choice in itertools.product(range(count), repeat=len(durations))
    )


def _shortest(needs, node, gpus):
    """Every order and every choice of GPUs, each trial as early as those before it allow."""
    best = math.inf

    def extend(waiting, placed, now):
        nonlocal best
        end = max((end for end, _, _ in placed), default=0)
        if end >= best or not waiting:
            best = min(best, end)
            return
        for need in set(waiting):
            rest = list(waiting)
            rest.remove(need)
            for cards in itertools.combinations(range(gpus), need.gpu_count):
                for start in sorted({now, *(end for end, _, _ in placed if end > now)}):
                    new = (start + need.time, need, cards)
                    if _fits([run for run in placed if run[0] > start] + [new], node):
                        extend(rest, [*placed, new], start)
                        break

    extend(needs, [], 0)
    return best


def _fits(runs, node):
    for gpu in range(node.gpus):
        here = [need for _, need, cards in runs if gpu in cards]
        if len(here) > (1 if any(need.gpus >= 1 for need in here) else node.max_per_gpu or 99):
            return False
        if (
            sum(min(1, n.gpus) for n in here) > 1 + 1e-9
            or sum(n.gpu_memory for n in here) > node.gpu_memory
        ):
            return False
    return (
        sum(n.cpus for _, n, _ in runs) <= node.cpus
        and sum(n.memory for _, n, _ in runs) <= node.memory
    )
