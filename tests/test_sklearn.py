"""scikit-learn's searches on a pool."""

import pickle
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

import packer.sklearn
from packer import Pool


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
