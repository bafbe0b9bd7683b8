"""For the long form, set DATA_ROWS=10000000."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = int(os.environ.get("DATA_ROWS", 100_000))


@pytest.mark.slow_for("slurm", "azureml")
def test_one_row_group_goes_through_four_jobs_and_comes_back_whole(anywhere):
    table = pa.table({"id": np.arange(ROWS), "x": np.random.default_rng(0).random(ROWS)})
    path = str(anywhere.home / "big.parquet")
    pq.write_table(table, path, row_group_size=ROWS)
    if anywhere.profile == "azureml":
        anywhere.azure.container.upload_blob("tables/big.parquet", Path(path).read_bytes())
        path = "azureml://datastores/workspaceblobstore/paths/tables/*.parquet"
    anywhere.manifest(
        command='cp {shard} {output_dir}/out.parquet; echo near: $(ls "$(dirname {shard})" | wc -l)',
        data={"path": path, "shards": 8, "merge": "out.parquet"},
        nodes={"n": anywhere.node(cpus=2, max_time="1m")},
    )
    if anywhere.profile == "local":
        assert f"split into 8 shards: 8 of {ROWS // 8:,} rows" in anywhere.run("--dryrun")
        assert not anywhere.results.exists()
    assert "8 trials in 4 jobs" in anywhere.run()
    assert pq.read_table(anywhere.results / "out.parquet").equals(table)
    if anywhere.profile == "azureml":
        assert {row["near"] for row in anywhere.summary()} == {"2"}, (
            "a node has its own shards only"
        )
