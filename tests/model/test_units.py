from packer._model.units import GIB, parse_size, parse_time


def test_every_spelling_of_a_size_or_a_time_gives_the_same_amount():
    assert {parse_size(text) for text in ("1G", "1GB", "1GiB", "1 gb", "1024M")} == {GIB}
    assert {parse_time(text) for text in ("5400s", "90m", "1h30m", "1.5h", "1:30:00")} == {5400}
    assert parse_time("2-00:00:00") == 2 * 86400
