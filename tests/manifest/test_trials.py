from support.manifests import HEAD, ids, settings

from packer._model.units import GIB


def test_a_grid_is_every_combination(sweep):
    found = settings(sweep("parameters: {a: [1, 2], b.c: [x, y], d: 3}"))
    assert found == [{"a": a, "b.c": b, "d": 3} for a in (1, 2) for b in "xy"]


def test_a_list_of_grids_is_their_union(sweep):
    """A parameter that only one variant has is not crossed with the other variants."""
    found = sweep("parameters: [{opt: sgd, momentum: [0, 0.5, 0.9]}, {opt: adam}, {opt: adam}]")
    assert settings(found)[2:] == [{"opt": "sgd", "momentum": 0.9}, {"opt": "adam"}]


def test_explicit_trials_are_crossed_with_parameters_and_win_over_overrides(sweep):
    found = sweep("""
        parameters: {seed: [0, 1]}
        trials: [{m: a}, {m: b, resources: {time: 3m}}, {m: c}]
        exclude: [{m: c, seed: 0}]
        resources: {time: 1m, cpus: 2}
        overrides: [{when: {m: [b, c]}, resources: {time: 2m, memory: 1GB}}]
    """)
    sizes = {(t.data["m"], t.data["seed"]): t.resources for t in found.trials}
    assert {key: size.time for key, size in sizes.items()} == {
        ("a", 0): 60, ("a", 1): 60, ("b", 0): 180, ("b", 1): 180, ("c", 1): 120,
    }  # fmt: skip
    assert (sizes["b", 0].cpus, sizes["b", 0].memory) == (2, GIB)


def test_ids_never_change(sweep):
    """Users' stored results are found by these."""
    text = "parameters: {a: {loguniform: [1e-3, 1]}, b: [x, y]}\nsampling: {method: %s, count: 1}"
    assert ids(sweep("parameters: {a: 1e-4, b: [[1, 2]], c: true}")) == ["5b336d70b815"]
    assert ids(sweep(text % "random")) == ["1a20901f76e9"]
    assert ids(sweep(text % "sobol")) == ["7688a27384ce"]


def test_an_id_depends_on_what_the_script_gets_and_nothing_else(sweep):
    base = ids(sweep("parameters: {a: 1, b: 2}"))
    assert ids(sweep("parameters: {b: 2, a: 1}\nresources: {cpus: 2}\nenv: {COPIED: }")) == base
    for change in ("env: {A: b}", "inputs: {d: data}"):
        assert ids(sweep("parameters: {a: 1, b: 2}\n" + change)) != base
    assert ids(sweep("parameters: {a: 1, b: 2}", HEAD.replace("run", "other"))) != base
