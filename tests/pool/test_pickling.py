import numpy as np

from packer._pool.pickling import PickleStore


def test_a_changed_function_has_another_name_and_a_large_argument_is_stored_once(tmp_path):
    store, big = PickleStore(tmp_path / "store"), np.arange(100_000)

    def closure(value):
        return lambda x: x + value

    functions = [closure(1), closure(2), lambda x: x + 1, lambda x: x - 1, lambda x=1: x - 1]
    assert len({store.put((function, big)) for function in functions}) == 5
    assert sum(path.stat().st_size for path in store.folder.iterdir()) < 1.1 * big.nbytes
