"""A grid search beside scikit-learn's with ``n_jobs=-1``: ``python -m benchmarks.search``."""

import os
import time

from sklearn import model_selection
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

from packer.sklearn import GridSearchCV


def main() -> None:
    x, y = load_digits(return_X_y=True)
    trees = list(range(60, 60 + 10 * len(os.sched_getaffinity(0)) * 2, 10))
    grid = {
        "n_estimators": trees,
        "max_depth": [4, 8, 12, None],
        "max_features": [4, 8, 16, 24, 32],
    }
    seconds, scores = [], []
    for search in (model_selection.GridSearchCV, GridSearchCV):
        began = time.perf_counter()
        fitted = search(RandomForestClassifier(random_state=0), grid, n_jobs=-1).fit(x, y)
        seconds.append(time.perf_counter() - began)
        scores.append(fitted.cv_results_["mean_test_score"].tolist())
    print(
        f"{5 * len(scores[0])} fits: scikit-learn {seconds[0]:.1f} s, "
        f"sweeppack {seconds[1]:.1f} s, ratio {seconds[1] / seconds[0]:.2f}; "
        f"same scores: {scores[0] == scores[1]}"
    )


if __name__ == "__main__":
    main()
