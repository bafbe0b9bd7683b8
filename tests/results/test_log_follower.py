"""A trial's logs are followed across its attempts."""

from packer._results import ResultFolder
from packer._results.log_follower import TrialLogFollower


def test_a_follower_sees_each_attempts_log_whole(project, capfd):
    tail, folder = (
        TrialLogFollower(ResultFolder(project.results), "t"),
        project.results / "trials/t",
    )
    (folder / "attempts/1").mkdir(parents=True)
    (folder / "stdout.log").write_text("first ")
    tail.copy()
    (folder / "attempts/1/stdout.log").write_text("first failed\n")
    (folder / "stdout.log").write_text("the second is longer\n")
    tail.copy()
    assert capfd.readouterr().out == "first failed\nthe second is longer\n"
