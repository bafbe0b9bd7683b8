import math

import pytest
from support.manifests import ids, settings


@pytest.mark.parametrize("method", ["random", "sobol"])
def test_draws_follow_their_distributions_and_a_larger_count_keeps_them(sweep, method):
    text = """
        parameters: {u: {uniform: [-1, 1]}, g: {loguniform: [1e-4, 1]}, n: {randint: [1, 3]}}
        sampling: {method: %s, count: %d, seed: %d}
    """
    many = sweep(text % (method, 512, 0))
    assert (
        ids(many)[:10] == ids(sweep(text % (method, 10, 0))) != ids(sweep(text % (method, 10, 1)))
    )
    rows = settings(many)
    assert {row["n"] for row in rows} == {1, 2, 3}
    assert all(-1 <= row["u"] <= 1 and 1e-4 <= row["g"] <= 1 for row in rows)
    decades = [sum(math.floor(math.log10(row["g"])) == d for row in rows) for d in range(-4, 0)]
    assert decades == pytest.approx([128] * 4, abs=0 if method == "sobol" else 30)


def test_sampling_a_small_space_gives_distinct_trials(sweep):
    text = "parameters: {a: [1, 2, 3], b: [1, 2]}\nexclude: [{a: 3}]\nsampling: {method: random, count: %d}"
    assert len(set(ids(sweep(text % 3)))) == 3
    assert len(ids(sweep(text % 5))) == len(ids(sweep(text % 50))) == 4
