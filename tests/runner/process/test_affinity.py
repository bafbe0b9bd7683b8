"""Trials are spread over the job's cores."""

import os

from packer._runner.process.affinity import CoreAllocator


def test_trials_get_cores_of_their_own(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8, 16)))
    cores = CoreAllocator(8)
    with cores.lease(4) as a, cores.lease(3) as b, cores.lease(0.5) as c, cores.lease(0.5) as d:
        assert (a, b, c, d) == ([8, 9, 10, 11], [12, 13, 14], [15], [15])
    with CoreAllocator(4).lease(2) as wider:
        assert len(wider) == 4, "a job that sees more cores than it was given spreads out"
