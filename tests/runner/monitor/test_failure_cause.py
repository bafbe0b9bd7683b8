"""The end of a trial's logs shows why it failed."""

import pytest

from packer._runner.monitor.failure_cause import error_in


@pytest.mark.parametrize(
    ("log", "sign"),
    [
        ("CUDA out of memory; trying a smaller batch\nValueError: no labels\n", None),
        ("torch.OutOfMemoryError: CUDA out of memory\nAttributeError: in __del__\n", "gpu_memory"),
        ("RuntimeError: CUDA out of memory\nChildFailedError: rank 0\n", "gpu_memory"),
    ],
)
def test_a_warning_about_memory_does_not_explain_a_bug(tmp_path, log, sign):
    (tmp_path / "log").write_text(log)
    assert error_in([tmp_path / "log"]) == sign
