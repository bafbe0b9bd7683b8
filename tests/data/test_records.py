import csv
import gzip
import io
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shards import split, splits

from packer import _data
from packer._data import DataError, records
from packer._data.tables import open_table


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_table_whose_bytes_cannot_be_cut_at_line_ends_is_refused(tmp_path, encoding):
    path = tmp_path / "a.csv"
    path.write_bytes("a,b\n1,2\n".encode(encoding))
    with pytest.raises(DataError, match=r"a\.csv is UTF-16, not UTF-8; save it as UTF-8"):
        open_table(path)


cells = st.text('0a,;"\n\r\t é', max_size=5)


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
