"""The one delimiter sniffer, through both of its readers."""

import pytest

from packer._data.tables import open_table
from packer._trials.expand import load_sweep


@pytest.mark.parametrize(
    ("text", "trials"),
    [
        ('a,b\n"x;y;z",1\n"p;q;r",2', [{"a": "x;y;z", "b": 1}, {"a": "p;q;r", "b": 2}]),
        ('a;b\n"x,y,z";1', [{"a": "x,y,z", "b": 1}]),
        ('"a"|"b"\n"x|y"|"1"', [{"a": "x|y", "b": 1}]),
        ("a,b\nx|y|z,1\np|q|r,2", [{"a": "x|y|z", "b": 1}, {"a": "p|q|r", "b": 2}]),
        ("a\tb\nhi, you\tx; y", [{"a": "hi, you", "b": "x; y"}]),
        ("lr;drop\n0,5;0,25\n0,1;0,75", [{"lr": 0.5, "drop": 0.25}, {"lr": 0.1, "drop": 0.75}]),
        ("w, cm;h, cm\n1,5;2,5", [{"w, cm": 1.5, "h, cm": 2.5}]),
        ("My sweep\n\na;b\nx;0.1", [{"a": "x", "b": 0.1}]),
        ("a;b;c\n1;2;3\n4\n5;6;7", [{"a": 1, "b": 2, "c": 3}, {"a": 4, "b": None, "c": None}, {"a": 5, "b": 6, "c": 7}]),
        ("model\nvit\nmlp", [{"model": "vit"}, {"model": "mlp"}]),
        ("layers\n1;2\n3;4", [{"layers": "1;2"}, {"layers": "3;4"}]),
        ("prompt\nhi; you", [{"prompt": "hi; you"}]),
        ("sep=|\na;b|c\n1;2|3", [{"a;b": "1;2", "c": 3}]),
        ('"sep=;"\nlr\n0,5', [{"lr": 0.5}]),
    ],
)  # fmt: skip
def test_a_trials_file_is_split_at_the_delimiter_that_was_meant(project, text, trials):
    (project.root / "t.csv").write_text(text)
    manifest = project.manifest(command="run {args}", trials="t.csv")
    assert [trial.data for trial in load_sweep(manifest).trials] == trials


def test_among_delimiters_that_split_equally_many_rows_the_one_with_more_cells_wins(project):
    (project.root / "t.csv").write_text('a|b|c\n1|2|"p; q\nr; s"')
    manifest = project.manifest(command="run {args}", trials="t.csv")
    assert [trial.data for trial in load_sweep(manifest).trials] == [
        {"a": 1, "b": 2, "c": "p; q\nr; s"}
    ]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (b"id;text\n", [b'1;"a, b\nc, d\ne, f"\n']),
        (b'"a,b,c"|"d"\r\n', [b'"x"|"y\nz"\r\n', b'"p"|"q"\r\n']),
        (b"0\t1\n", [b'5" disk\t"a\nb"\n']),
        (b"id;text\n", [b'1;He said "hello," she said\n', b"2;x\n"]),
        (b"sep=;\na,b,c;d\n", [b'1;"x\ny"\n']),
        (b"\xef\xbb\xbftext\n", [b'"a;\nb"\n', b'c;"d\n']),
        (b"", [b'1,a|b,"x\ny"\n', b"2,c|d,z\n"]),
    ],
)
def test_a_data_files_first_row_says_which_quotes_open_a_cell(tmp_path, header, rows):
    path = tmp_path / "a.csv"
    path.write_bytes(header + b"".join(rows))
    table = open_table(path, has_header=bool(header))
    ((count, chunk),) = table.chunks()
    assert [bytes(table.cut(chunk, row, row + 1)) for row in range(count)] == rows
