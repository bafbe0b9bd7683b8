"""Train a support vector machine on iris. The script knows nothing of sweeppack."""

import argparse
import pickle
from pathlib import Path

from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kernel", default="rbf")
parser.add_argument("--C", type=float, default=1.0)
args = parser.parse_args()

features, species = load_iris(return_X_y=True)
model = make_pipeline(StandardScaler(), SVC(kernel=args.kernel, C=args.C))
print(f"accuracy: {cross_val_score(model, features, species, cv=5).mean():.4f}")

Path("outputs").mkdir(exist_ok=True)
Path("outputs/model.pkl").write_bytes(pickle.dumps(model.fit(features, species)))
