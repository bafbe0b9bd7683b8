"""scikit-learn's searches, with their fits packed onto nodes. They take one more argument, pool.

Everything but the running of the fits is scikit-learn's own code, so results are the same.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from packer._model.errors import needs_extra

with needs_extra("sklearn"):
    import joblib
    from sklearn import model_selection

from packer._pool import Pool
from packer._pool.joblib_backend import PoolBackend

__all__ = ["GridSearchCV", "RandomizedSearchCV"]

_SMALL_ROWS = 1000


class _OnPool:
    pool: Pool | None

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fits every candidate on every split on the pool, and refits the best one here."""
        rows = getattr(X, "shape", None) or (len(X) if hasattr(X, "__len__") else 0,)
        backend = PoolBackend(self.pool, is_small=(rows[0] or 0) <= _SMALL_ROWS)
        try:
            with contextlib.ExitStack() as self._choosing:
                self._choosing.enter_context(joblib.parallel_config(backend=backend))
                super().fit(X, y, **params)  # type: ignore[misc]
        finally:
            del self._choosing
        return self

    @functools.wraps(model_selection.GridSearchCV._run_search)  # Its signature is inspected.
    def _run_search(self, evaluate_candidates: Callable[..., Any], **more: Any) -> None:
        # The search has its backend by now. The estimators' own parallel work must not get it.
        self._choosing.close()
        super()._run_search(evaluate_candidates, **more)  # type: ignore[misc]


class GridSearchCV(_OnPool, model_selection.GridSearchCV):  # type: ignore[misc]
    """As ``sklearn.model_selection.GridSearchCV``. ``pool`` defaults to this machine."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **model_selection.GridSearchCV._parameter_constraints,
        "pool": [Pool, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        pool: Pool | None = None,
    ) -> None:
        super().__init__(**_theirs(locals()))
        self.pool = pool


class RandomizedSearchCV(_OnPool, model_selection.RandomizedSearchCV):  # type: ignore[misc]
    """As ``sklearn.model_selection.RandomizedSearchCV``. ``pool`` defaults to this machine."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **model_selection.RandomizedSearchCV._parameter_constraints,
        "pool": [Pool, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        pool: Pool | None = None,
    ) -> None:
        super().__init__(**_theirs(locals()))
        self.pool = pool


def _theirs(arguments: dict[str, Any]) -> dict[str, Any]:
    return {k: value for k, value in arguments.items() if k not in ("self", "pool", "__class__")}
