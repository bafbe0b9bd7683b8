import datetime
import decimal
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shards import split, splits

from packer import _data
from packer._data.tables import open_table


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
