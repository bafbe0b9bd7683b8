"""Nothing that a trial starts outlives it."""

import psutil


def test_a_daemon_is_gone_before_the_slot_is_reused_and_a_neighbours_is_not(project):
    """A daemon ends with its trial, even if it leaves its session and drops its environment."""
    project.script("""
        import subprocess
        diary = Path(os.environ["DIARY"])
        alive = [p.stem for p in diary.glob("*.pid") if Path("/proc", p.read_text().strip()).exists()]
        subprocess.run(f"setsid env -i sh -c 'trap \\"\\" TERM; sleep 200 & echo $! > {diary}/{args[0]}.pid'", shell=True)
        Path("alive").write_text(" ".join(set(alive) - {"long"}))
        if args == ["long"]:
            meet(8)
            os.kill(int((diary / "long.pid").read_text()), 0)
        if args == ["late"]:
            time.sleep(100)
    """)
    sizes = {"long": {"time": "1h"}, "late": {"timeout": "1s"}, "a": {}, "b": {}, "c": {}}
    project.manifest(
        trials=[{"x": x, "resources": r} for x, r in sizes.items()],
        nodes={"n": project.node(cpus=2)},
    )
    project.run(code=1)
    assert project.status(x="late")["cause"] == "timeout"
    assert project.states().count("succeeded") == 4
    assert {(project.folder(x=x) / "alive").read_text() for x in "abc"} == {""}
    assert not any(psutil.pid_exists(int(path.read_text())) for path in project.diary.glob("*.pid"))


def test_daemons_of_very_short_trials_are_ended_too(project):
    daemon = "(setsid sleep 200 & echo $! >> $DIARY/pids); (setsid env -i sleep 200 & echo $! >> $DIARY/pids)"
    project.manifest(
        command=f"{daemon}; echo {{x}}",
        parameters={"x": {"randint": [1, 80]}},
        nodes={"n": project.node(cpus=1)},
    )
    project.run()
    assert not any(map(psutil.pid_exists, map(int, (project.diary / "pids").read_text().split())))
