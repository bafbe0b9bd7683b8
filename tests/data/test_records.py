import pytest

from packer._data import DataError
from packer._data.tables import open_table


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_table_whose_bytes_cannot_be_cut_at_line_ends_is_refused(tmp_path, encoding):
    path = tmp_path / "a.csv"
    path.write_bytes("a,b\n1,2\n".encode(encoding))
    with pytest.raises(DataError, match=r"a\.csv is UTF-16, not UTF-8; save it as UTF-8"):
        open_table(path)
