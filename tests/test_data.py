"""Shards and merges. For the long form, set DATA_ROWS=10000000."""

import csv
import datetime
import decimal
import gzip
import io
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from packer import _data
from packer._data import records
from packer._data.tables import open_table
from packer._model.data import Data

ROWS = int(os.environ.get("DATA_ROWS", 100_000))
splits = st.tuples(st.sampled_from(["rows", "size", "shards", "files"]), st.integers(1, 30))
cells = st.text('0a,;"\n\r\t é', max_size=5)


def split(folder, how):
    shards = _data.plan_shards(Data("", *how), _data.find_files(str(folder / "in")), folder, 999)
    _data.write_shards(shards, folder / "shards", True)
    return shards, [folder / "shards" / shard.name for shard in shards]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.tuples(cells, cells), max_size=7), min_size=1, max_size=3),
    splits,
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(["", ".gz"]),
    st.booleans(),
    st.sampled_from([3, 1 << 20]),
)
def test_text_shards_put_together_are_the_input(
    files, how, delimiter, newline, encoding, packed, unended, chunk
):
    def line(row):
        written = io.StringIO()
        csv.writer(written, delimiter=delimiter).writerow(row)
        return written.getvalue()[:-2] + newline

    def read(path):
        content = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
        header, *rows = csv.reader(
            io.StringIO(content.decode(encoding), newline=""), delimiter=delimiter
        )
        assert header == ["a", "b\nc"]
        return [tuple(row) for row in rows]

    with tempfile.TemporaryDirectory() as name, mock.patch.object(records, "CHUNK", chunk):
        folder = Path(name)
        (folder / "in").mkdir()
        for number, rows in enumerate(files, 9):
            content = (
                "".join(map(line, [("a", "b\nc"), *rows]))
                .removesuffix(newline * unended)
                .encode(encoding)
            )
            (folder / f"in/part-{number}.csv{packed}").write_bytes(
                gzip.compress(content) if packed else content
            )
        shards, paths = split(folder, how)
        whole = [row for rows in files for row in rows]
        assert [row for path in paths for row in read(path)] == whole
        assert [shard.rows for shard in shards] == [len(read(path)) for path in paths]
        _data.merge(dict(enumerate(paths)), folder / f"all.csv{packed}", True)
        assert read(folder / f"all.csv{packed}") == whole


@settings(max_examples=30)
@given(
    st.lists(st.lists(st.none() | st.integers(0, 999), max_size=9), min_size=1, max_size=3), splits
)
def test_parquet_shards_keep_every_type(files, how):
    def table(numbers):
        def column(make, kind):
            return pa.array([None if n is None else make(n) for n in numbers], kind)

        return pa.table(
            {
                "code": column("{:05}".format, pa.string()),
                "price": column(lambda n: decimal.Decimal(n) / 100, pa.decimal128(9, 2)),
                "at": column(
                    lambda n: datetime.datetime.fromtimestamp(n, datetime.UTC),
                    pa.timestamp("ns", "Asia/Tokyo"),
                ),
                "tags": column(lambda n: [n] * (n % 3), pa.list_(pa.uint16())),
            }
        )

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in").mkdir()
        for number, numbers in enumerate(files):
            pq.write_table(table(numbers), folder / f"in/{number}.parquet")
        _data.merge(dict(enumerate(split(folder, how)[1])), folder / "all.parquet", True)
        assert pq.read_table(folder / "all.parquet").equals(
            table([n for numbers in files for n in numbers])
        )


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", b'x,y\n5" disk,1\n\n"a\nb",2\n', [b'x,y\n5" disk,1\n', b'x,y\n\n"a\nb",2\n']),
        ("a.csv", b"x\r007\r1.50", [b"x\r007\r", b"x\r1.50"]),
        ("a.csv", b"", [b""]),
        ("a.jsonl", b'{"a": "\\""}\n{}', [b'{"a": "\\""}\n', b"{}"]),
    ],
)
def test_odd_text_is_split_where_a_reader_would(tmp_path, name, content, expected):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(content)
    assert [path.read_bytes() for path in split(tmp_path, ("rows", 1))[1]] == expected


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


def test_a_gap_is_named_a_rerun_fills_it_and_changed_data_is_new_work(project):
    project.script("""
        rows = Path(args[1]).read_text()
        if "003" in rows and args[0] == "b" and not Path(os.environ["DIARY"], "open").exists():
            sys.exit(1)
        Path("out.csv").write_text(rows.replace("n", "other") if "009" in rows else rows)
    """)
    project.write("rows.csv", "n\n001\n002\n003\n004\n005\n")
    project.manifest(
        command="python3 train.py {x} {shard}",
        parameters={"x": ["a", "b"]},
        data={"path": "rows.csv", "rows": 2, "merge": "out.csv"},
    )
    assert "Rows are missing: 3-4 (failed)" in project.run(code=1)
    gappy = project.results / "x=b"
    assert sorted(path.name for path in gappy.iterdir()) == [
        "out.csv.missing.json",
        "out.partial.csv",
    ]
    assert json.loads((gappy / "out.csv.missing.json").read_text())["missing"][0]["shard"] == 1
    project.open_gate()
    project.run()
    assert len(project.ran()) == 7
    assert [path.read_text() for path in gappy.iterdir()] == [
        (project.root / "rows.csv").read_text()
    ]
    project.write("rows.csv", "n\n001\n002\n009\n")
    assert "the output of shard 1 (trial" in project.run(code=1)
    assert not (project.results / "x=a/out.csv").exists()


def test_what_pandas_and_spark_keep_outside_the_columns_survives(tmp_path):
    def through(frame, **options):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / "in").mkdir()
        frame.to_parquet(folder / ("in" if "partition_cols" in options else "in/a.pq"), **options)
        paths = split(folder, ("rows", 2))[1]
        _data.merge(dict(enumerate(paths)), folder / "all.parquet", True)
        return paths[1], folder / "all.parquet"

    named = pd.DataFrame({"x": range(5)}, index=pd.RangeIndex(100, 110, 2, name="id"))
    second, merged = map(pd.read_parquet, through(named))
    assert second.equals(named[2:4])
    assert merged.equals(named)
    hive = pd.DataFrame({"x": range(4), "year": [2023] * 3 + [2024], "site": ["007"] * 3 + ["a b"]})
    merged = pq.read_table(through(hive, partition_cols=["year", "site"], index=False)[1])
    assert merged.to_pydict() == hive.to_dict("list")
    for moment, unit in (("9999-12-31", "us"), ("2020-01-01T00:00:00.000000001", "ns")):
        stamps = np.array(["2020-01-01", "2020-01-01", moment], f"datetime64[{unit}]")
        merged = through(pd.DataFrame({"t": stamps}), use_deprecated_int96_timestamps=True)[1]
        read = pq.read_table(merged, coerce_int96_timestamp_unit=unit)
        assert (read["t"].to_numpy() == stamps).all()


def test_long_texts_in_a_dictionary_are_read_in_small_batches(tmp_path):
    pq.write_table(pa.table({"prompt": ["a" * 12_000] * 5000}), tmp_path / "a.parquet")
    assert max(batch.nbytes for _, batch in open_table(tmp_path / "a.parquet").chunks()) < 20e6


def test_a_folder_means_its_tables_and_says_what_else_it_holds(tmp_path):
    for name in ("a.csv", "b.csv.bz2", "README.txt", "results/s/summary.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = _data.find_files(str(tmp_path), [tmp_path / "results/s"])
    assert list(found.files) == [tmp_path / "a.csv"]
    assert "README.txt and 1 more, which is passed over" in found.warnings[0][0]


def test_a_shard_with_no_output_fails_and_outputs_with_no_header_lose_no_row(project):
    project.script("""
        rows = Path(args[0]).read_text().split()[1:]
        if "c" not in rows or Path(os.environ["DIARY"], "open").exists():
            Path("out.csv").write_text("yes\\n" * len(rows))
    """)
    project.write("rows.csv", "n\na\nb\nc\nd\n")
    data = {"path": "rows.csv", "rows": 2, "merge": "out.csv"}
    keys = {"command": "python3 train.py {shard}", "discard": ["*.csv"]}
    project.manifest(data=data, **keys)
    assert "Failed (exit code 0: it wrote no out.csv)" in project.run(code=1)
    project.open_gate()
    assert "set `output_header: false`" in project.run(code=1)
    project.manifest(data=data | {"output_header": False}, **keys)
    project.run()
    assert ((project.results / "out.csv").read_text(), len(project.ran())) == ("yes\n" * 4, 3)
