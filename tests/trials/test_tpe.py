"""A search suggests exactly its count of trials, whatever happens to them."""

import pytest
from support.tools import wait_for

SCORE = {"metric": "score", "goal": "maximize"}


@pytest.mark.slow_for("slurm", "azureml")
def test_a_search_killed_mid_round_ends_with_exactly_count_trials(anywhere):
    anywhere.script("""
        if len(list(Path(os.environ["DIARY"]).glob("*.json"))) > 8:
            gate()
        print("score:", -abs(float(args[0]) - 0.3))
    """)
    anywhere.manifest(
        parameters={"x": {"uniform": [0, 1]}},
        sampling={"method": "tpe", "count": 10, "seed": 1},
        objective=SCORE,
        nodes={"n": anywhere.node(cpus=4)},
    )
    if anywhere.profile == "local":
        review = anywhere.run("--dryrun")
        assert "4 trials (of 10)" in review
        assert "about 3 rounds" in review
        assert not anywhere.results.exists()
    run = anywhere.launch()
    wait_for(lambda: len(anywhere.notes()) == 8, "the second round")
    run.kill()
    anywhere.open_gate()
    anywhere.run()
    assert len(anywhere.ran()) == len(set(anywhere.ran())) == 10
    assert anywhere.states() == ["succeeded"] * 10


def test_a_search_copes_with_failures_and_ends_when_its_space_is_used_up(project):
    project.script("print('score:', args[0]); sys.exit(args == ['2'])")
    project.manifest(
        parameters={"x": {"randint": [1, 5]}},
        exclude=[{"x": 4}],
        sampling={"method": "tpe", "count": 9},
        objective=SCORE,
    )
    assert "Best: score 5" in project.run(code=1)
    assert project.ran() == ["1", "2", "3", "5"]
