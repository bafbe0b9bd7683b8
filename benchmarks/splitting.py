"""Splitting a table, beside pyarrow's own streaming copy: ``python -m benchmarks.splitting``."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.tools import timed

_MAKE = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv, pyarrow.parquet as pq
name, rows = sys.argv[1], int(sys.argv[2])
numbers = np.random.default_rng(0).random(rows)
table = pa.table({"id": np.arange(rows), "x": numbers, "text": pa.array(numbers).cast(pa.string())})
pa.csv.write_csv(table, name) if "csv" in name else pq.write_table(table, name, rows)
"""
_COPY = """
import sys, pyarrow.csv as csv, pyarrow.parquet as pq
if "csv" in (name := sys.argv[1]):
    batches = csv.open_csv(name, parse_options=csv.ParseOptions(newlines_in_values=True))
    writer = csv.CSVWriter("copy.csv", batches.schema)
else:
    file = pq.ParquetFile(name)
    batches, writer = file.iter_batches(), pq.ParquetWriter("copy.parquet", file.schema_arrow)
with writer:
    for batch in batches:
        writer.write(batch)
"""
_SPLIT = """
import sys; from pathlib import Path; from packer import _data; from packer._model.data import Data
found = _data.find_files(sys.argv[1])
shards = _data.plan_shards(Data("", "rows", 250_000), found, Path("cache"), 999)
_data.write_shards(shards, Path("shards"), True)
"""


def main() -> None:
    print("| File | Rows | pyarrow's copy | Splitting | Ratio | Memory |\n" + "|---" * 6 + "|")
    for name in ("one-group.parquet", "quoted.csv"):
        for rows in (2_000_000, 20_000_000):
            with tempfile.TemporaryDirectory() as folder:
                subprocess.run(
                    [sys.executable, "-c", _MAKE, name, str(rows)], cwd=folder, check=True
                )
                copy, ours = (
                    timed([sys.executable, "-c", c, name], Path(folder)) for c in (_COPY, _SPLIT)
                )
            times = (
                f"{copy.seconds:.1f} s | {ours.seconds:.1f} s | {ours.seconds / copy.seconds:.2f}"
            )
            print(f"| {name} | {rows:,} | {times} | {ours.megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
