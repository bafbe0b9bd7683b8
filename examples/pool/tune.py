"""Tune six scikit-learn pipelines side by side, and then search one grid fit by fit."""

from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

X, y = load_wine(return_X_y=True)
MODELS = [
    (Pipeline([("scale", StandardScaler()), ("model", model)]), {f"model__{name}": values})
    for model, name, values in [
        (SVC(), "C", [0.1, 1, 10]),
        (LogisticRegression(), "C", [0.1, 1, 10]),
        (RidgeClassifier(), "alpha", [0.1, 1, 10]),
        (KNeighborsClassifier(), "n_neighbors", [1, 5, 15]),
        (DecisionTreeClassifier(random_state=0), "max_depth", [2, 4, 8]),
        (RandomForestClassifier(10, random_state=0), "max_depth", [2, 4, 8]),
    ]
]


def tune_model(candidate):
    search = GridSearchCV(*candidate).fit(X, y)
    return search.best_score_, search.best_params_


if __name__ == "__main__":
    import packer.sklearn

    pool = packer.Pool(resources={"cpus": 1, "time": "5s"})
    for (pipeline, _), (score, params) in zip(MODELS, pool.map(tune_model, MODELS), strict=True):
        print(f"{type(pipeline[-1]).__name__}: {score:.3f} with {params}")

    search = packer.sklearn.GridSearchCV(*MODELS[0], pool=packer.Pool()).fit(X, y)
    print("The same search, a fit at a time:", search.best_params_)
