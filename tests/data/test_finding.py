from packer import _data


def test_a_folder_means_its_tables_and_says_what_else_it_holds(tmp_path):
    for name in ("a.csv", "b.csv.bz2", "README.txt", "results/s/summary.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = _data.find_files(str(tmp_path), [tmp_path / "results/s"])
    assert list(found.files) == [tmp_path / "a.csv"]
    assert "README.txt and 1 more, which is passed over" in found.warnings[0][0]
