"""The review fits one screen."""

import pytest


@pytest.mark.parametrize("count", [12, 2000])
@pytest.mark.slow_for("2000")
def test_the_review_is_one_screen_and_needs_no_cluster(project, count):
    project.profile = "slurm"
    project.manifest(
        parameters={"x": {"randint": [1, count // 4]}, "size": [1, 2, 3, 4]},
        command="python3 train.py {args}",
        resources={"gpu_memory": "3GB", "time": "17m"},
        overrides=[{"when": {"size": 1}, "resources": {"gpus": 2, "time": "40m"}}],
        nodes={
            "n": project.node(
                gpus=4, gpu_memory="16GB", cpus=32, price=2, startup="5m", max_time="9h"
            )
        },
    )
    output = project.run("--dryrun")
    assert len(output.splitlines()) <= 40
    for part in (
        "Lower bound",
        "A trial per node",
        "A trial per GPU",
        "Sooner",
        "GPU 0",
        "limited by",
        "ceiling",
    ):
        assert part in output
    assert not project.results.parent.exists()
