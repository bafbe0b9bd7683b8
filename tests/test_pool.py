"""``packer.Pool``, and the scikit-learn searches on it."""

import json
import os
import pickle
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn
from scipy.stats import loguniform
from sklearn import model_selection
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support.tools import REPOSITORY

import packer.sklearn
from packer import Pool
from packer._pool.pickling import PickleStore

EXAMPLE = REPOSITORY / "examples/pool/tune.py"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_six_pipelines_are_tuned_as_by_a_plain_loop(anywhere):
    shutil.copy(EXAMPLE, anywhere.root)
    nodes = {"n": anywhere.node(cpus=3, max_time="10m")}
    anywhere.write(
        "main.py",
        f"""
        import json, packer, tune
        pool = packer.Pool({anywhere.profile!r}, nodes={nodes!r}, resources={{"time": "10m"}})
        print(json.dumps(pool.map(tune.tune_model, tune.MODELS)))
    """,
    )
    found = json.loads(anywhere.call(sys.executable, "main.py"))
    example = runpy.run_path(str(EXAMPLE))
    assert found == [list(example["tune_model"](model)) for model in example["MODELS"]]
    assert len(list(anywhere.root.glob("results/*/.sweeppack/jobs/*"))) == 2


def test_calling_again_runs_only_what_failed_or_changed(project):
    project.write("helper.py", "def scale(x):\n    import deeper\n    return x * deeper.FACTOR")
    project.write("deeper.py", "FACTOR = 2")
    script = f"""
        import dataclasses, os, packer, helper
        @dataclasses.dataclass
        class Box:
            value: int
        def make(offset):
            def work(x):
                open({str(project.diary / "calls")!r}, "a").write(str(x))
                assert x != 2 or os.path.exists({str(project.diary / "open")!r}), "not yet"
                return Box(helper.scale(x) + offset + ("a" in {{"b", "c", "d"}}))
            return work
        boxes = packer.Pool().map(make(10), [3, 2, 1])
        print([box.value for box in boxes if isinstance(box, Box)])
    """

    def run(code=0):
        (project.diary / "calls").write_text("")
        process = project.start(sys.executable, "-B", "main.py")
        assert process.wait() == code, process.log.read_text()
        return process.log.read_text(), "".join(sorted((project.diary / "calls").read_text()))

    project.write("main.py", script)
    output, calls = run(1)
    assert (calls, output.splitlines()[-1]) == ("123", "AssertionError: not yet")
    assert "in work" in output, "the node's traceback"
    project.open_gate()
    project.write("main.py", "\n        # A new line moves the function." + script)
    assert run() == ("[16, 14, 12]\n", "2")
    assert run() == ("[16, 14, 12]\n", "")
    project.write("deeper.py", "FACTOR = 3")
    assert run() == ("[19, 16, 13]\n", "123")


def test_a_changed_function_has_another_name_and_a_large_argument_is_stored_once(tmp_path):
    store, big = PickleStore(tmp_path / "store"), np.arange(100_000)

    def closure(value):
        return lambda x: x + value

    functions = [closure(1), closure(2), lambda x: x + 1, lambda x: x - 1, lambda x=1: x - 1]
    assert len({store.put((function, big)) for function in functions}) == 5
    assert sum(path.stat().st_size for path in store.folder.iterdir()) < 1.1 * big.nbytes


def test_results_as_they_finish_sizes_by_item_and_exceptions_in_place(capsys):
    def work(x, *, divided):
        if x == 3:
            import not_installed_anywhere  # noqa: F401
        return divided / x, os.environ["OMP_NUM_THREADS"]

    pool = Pool(nodes={"n": {"cpus": 8, "local": {}}}, resources=lambda x: {"cpus": x + 1})
    assert len(pool.plan(work, [0, 1, 1, 3], divided=6)["trials"]) == 4
    assert "4 trials in" in capsys.readouterr().out
    found = dict(pool.as_completed(work, [0, 1, 1, 3], divided=6, return_exceptions=True))
    assert (type(found[0]), found[1], found[2]) == (ZeroDivisionError, (6, "2"), (6, "2"))
    assert "has no module 'not_installed_anywhere'; install it" in str(found[3])


def test_bad_settings_and_another_python_get_clear_messages(tmp_path):
    with pytest.raises(ValueError, match=r"^unknown key 'cpu' in resources; did you mean 'cpus'"):
        Pool(resources={"cpu": 2}).map(abs, [1])
    older = tmp_path / "python"
    older.write_text(
        f"""#!/bin/sh\necho '{{"python": "3.9"}}' > origin.json\nexec {sys.executable} "$@\""""
    )
    older.chmod(0o755)
    with pytest.raises(RuntimeError, match=r"a function sent from 3\.9 cannot be read there"):
        Pool(python=str(older)).map(abs, [1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["GridSearchCV", "RandomizedSearchCV"])
@pytest.mark.slow_for("Randomized")
def test_a_search_equals_scikit_learns(name):
    x, y = load_iris(return_X_y=True)
    space = {
        "logisticregression__C": [-1, 0.01, 1] if name == "GridSearchCV" else loguniform(0.01, 10)
    }
    options = {
        "scoring": {"accuracy": "accuracy", "own": lambda model, x, y: model.predict(x).mean()},
        "refit": "accuracy",
        "cv": model_selection.GroupKFold(3),
        "return_train_score": True,
        "error_score": 0,
        **({} if name == "GridSearchCV" else {"n_iter": 4, "random_state": 0}),
    }
    fit = {"groups": np.arange(150) % 7, "logisticregression__sample_weight": np.arange(150) % 3}
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    theirs = getattr(model_selection, name)(pipeline, space, **options).fit(x, y, **fit)
    ours = clone(getattr(packer.sklearn, name)(pipeline, space, pool=Pool(), **options)).fit(
        x, y, **fit
    )
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, column in theirs.cv_results_.items():
        assert "time" in key or list(ours.cv_results_[key]) == list(column), key
    ours.scoring = ours.scorer_ = None
    assert ours.best_params_ == theirs.best_params_
    assert (pickle.loads(pickle.dumps(ours)).predict(x) == theirs.predict(x)).all()
    assert not list(Path().iterdir())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["GridSearchCV", "RandomizedSearchCV"])
@pytest.mark.slow_for("Randomized")
def test_estimator_checks_pass_as_far_as_for_scikit_learns_own_class(name):
    def failing(module):
        search = getattr(module, name)(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise")
        return {
            r["check_name"]
            for r in check_estimator(search, on_fail=None)
            if r["status"] == "failed"
        }

    assert failing(packer.sklearn) == failing(sklearn.model_selection)


def test_the_callers_script_stays_its_own_and_what_it_names_goes_along(project):
    project.write(
        "plug/net.py",
        "import json, os\nSIZE = json.load(open(os.path.dirname(__file__) + '/size.json'))",
    )
    project.write("plug/size.json", "1")
    project.write(
        "main.py",
        """
        import importlib, multiprocessing, os, packer
        class Model:
            def predict(self):
                return self.size * SCALE
        def double(x):
            return 2 * x
        def fit(name):
            print(file=open(os.environ["CALLS"], "a"))
            model = Model()
            with multiprocessing.get_context("fork").Pool(1) as inner:
                model.size = inner.apply(double, [importlib.import_module(name).SIZE])
            return model
        for SCALE in (1, 1, 10):
            print(packer.Pool().map(fit, ["plug.net"])[0].predict())
        """,
    )
    project.env["CALLS"] = str(project.diary / "calls")
    assert project.call(sys.executable, "-B", "main.py").split() == ["2", "2", "20"]
    assert (project.diary / "calls").read_text() == "\n" * 2
    project.write("plug/size.json", "7")
    assert project.call(sys.executable, "-B", "main.py").split() == ["14", "14", "140"]
