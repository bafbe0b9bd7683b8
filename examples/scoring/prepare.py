"""Train a model, and write a table for it to score."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression

points = np.random.default_rng(0).normal(size=(400_000, 2))
model = LogisticRegression().fit(points[:1000], points[:1000].sum(axis=1) > 0)
Path("data").mkdir(exist_ok=True)
Path("data/model.pkl").write_bytes(pickle.dumps(model))
table = pa.table({"id": np.arange(len(points)), "a": points[:, 0], "b": points[:, 1]})
pq.write_table(table, "data/big.parquet")
