"""Score every row of a Parquet file. It knows nothing of shards."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

parser = argparse.ArgumentParser(description=__doc__)
for name in ("--model", "--input", "--output"):
    parser.add_argument(name, type=Path, required=True)
args = parser.parse_args()

model = pickle.loads(args.model.read_bytes())
table = pq.read_table(args.input)
scores = model.predict_proba(np.column_stack([table["a"], table["b"]]))[:, 1]
pq.write_table(table.select(["id"]).append_column("score", [scores]), args.output)
