"""A manifest and its trials file give the same trials in every form of Unicode."""

import pytest

from packer._model import InputError
from packer._trials.expand import load_sweep

MANIFEST = "version: 1\nname: s\ncommand: run {args}\ntrials: t.csv\n"
TRIALS = "lr,name\n0.5,naïve 日本\n"
RELEASED_ID = "b62a9f1fcce4"


def load_saved(folder, trials, manifest=None):
    (folder / "t.csv").write_bytes(trials)
    (folder / "sweep.yaml").write_bytes(manifest or MANIFEST.encode())
    return [(trial.id, trial.data) for trial in load_sweep(folder / "sweep.yaml").trials]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff", "\ufeff\ufeff"], ids=["unmarked", "bom", "boms"])
@pytest.mark.parametrize(
    ("line_end", "padding"), [("\n", ""), ("\r\n", "\x1a"), ("\r", ""), ("\r\r\n", "\0\0\0")]
)
def test_encoding_line_ends_and_padding_change_no_trial(
    tmp_path, encoding, mark, line_end, padding
):
    def saved(text):
        return (mark + text.replace("\n", line_end) + padding).encode(encoding)

    found = load_saved(tmp_path, saved(TRIALS), saved(MANIFEST))
    assert found == [(RELEASED_ID, {"lr": 0.5, "name": "naïve 日本"})]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_shortest_trials_file_is_read(tmp_path, encoding):
    assert [data for _, data in load_saved(tmp_path, "a\n1".encode(encoding))] == [{"a": 1}]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"name\na\nna\xefve\n", "t.csv:3:1: the byte 0xef is not UTF-8; save the file as UTF-8"),
        (b"\xef\xbb\xbfname\na\n\xe9\n", "t.csv:3:1: the byte 0xe9 is not UTF-8; save the file"),
        ("a\n1\n".encode("utf-16") + b"x", "t.csv:3:1: the byte 0x78 is not UTF-16-LE; save"),
        (b"name\na\0b\n", "t.csv:2:1: the file holds a NUL byte, so it is not text; save it"),
        (b"PK\x03\x04", "t.csv:1:1: this is a workbook or an archive, not text; save it as CSV"),
        (b"", "t.csv:1:1: the file lists no trials; write a header"),
        (b"a", "t.csv:1:1: the file lists no trials; write a header"),
    ],
)
def test_a_file_that_is_no_text_is_refused_with_line_cause_and_fix(tmp_path, saved, message):
    with pytest.raises(InputError) as error:
        load_saved(tmp_path, saved)
    assert message in str(error.value)
