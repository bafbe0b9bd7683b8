"""``status``, ``logs`` and the pages."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.tools import require, wait_for

from packer._results import ResultFolder
from packer._results.log_follower import TrialLogFollower


@pytest.mark.slow_for("slurm")
def test_status_and_logs_work_from_another_terminal_with_or_without_a_driver(anywhere):
    anywhere.script("""
        print("score:", args[0])
        if args == ["2"]:
            gate()
            print("the end", file=sys.stderr)
        sys.exit(args == ["3"])
    """)
    anywhere.manifest(
        parameters={"x": [1, 2, 3]}, objective={"metric": "score", "goal": "maximize"}
    )
    run = anywhere.launch()
    wait_for(lambda: len(list(anywhere.results.glob("trials/*/status.json"))) == 2, "two results")
    status = json.loads(anywhere.call("sweeppack", "status", "--json"))
    assert [status[key] for key in ("done", "running", "waiting", "failed")] == [1, 1, 0, 1]
    assert (status["best"]["params"], status["node_hours_planned"]) == (
        {"x": 1},
        pytest.approx(1 / 60, abs=1e-5),
    )
    assert status["node_hours_used"] > 0 <= status["time_left_s"]
    run.kill()
    follower = anywhere.start(
        "sweeppack", "logs", "sweep.yaml", anywhere.folder(x=2).name[:6], "-f"
    )
    anywhere.open_gate()
    assert anywhere.finish(follower) == "score: 2\nthe end\n"
    assert "2 of 3 done, 0 running" in anywhere.call("sweeppack", "status")


@pytest.fixture
def browser():
    require(shutil.which("chromium"), "Chromium (Debian: chromium)")
    with sync_playwright() as playwright:
        flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


def test_the_pages_of_a_1000_trial_sweep_work_offline_and_keep_text_as_text(project, browser):
    tag = "</script><script>alert(1)</script>"
    project.manifest(
        command="echo score: 0; echo score: {n}; test {n} != 7 || (echo {x} >&2; false)",
        parameters={"x": [tag, "<b>b"], "n": {"randint": [1, 500]}},
        objective={"metric": "score", "goal": "maximize"},
        resources={"time": "1s"},
    )
    project.call("sweeppack", "plan", "--html")
    project.run(code=1)
    project.call("sweeppack", "report")
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url),
    )
    page.goto((project.root / "s-plan.html").as_uri())
    assert page.locator(".point").count() == 1000
    page.goto((project.results / "report.html").as_uri())
    assert page.locator(".js-plotly-plot").count() >= 5
    assert page.locator("#leaderboard tbody tr").count() == 1000
    first = page.locator("#leaderboard tbody tr").first.locator("td")
    assert first.nth(3).inner_text() == "500"
    page.get_by_role("button", name="n", exact=True).click()
    assert first.nth(3).inner_text() == "1"
    assert page.get_by_role("cell", name=tag, exact=True).count() == 500
    assert tag in page.locator("pre").all_inner_texts()
    assert tag in page.locator(".xtick").all_text_contents()
    assert not trouble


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
