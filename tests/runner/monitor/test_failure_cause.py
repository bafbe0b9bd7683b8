"""The end of a trial's logs shows why it failed."""

import pytest

from packer._runner.monitor.failure_cause import ErrorKind, error_in


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("CUDA out of memory; trying a smaller batch\nValueError: no labels\n", None),
        (
            "torch.OutOfMemoryError: CUDA out of memory\nAttributeError: in __del__\n",
            ErrorKind.GPU_MEMORY,
        ),
        ("RuntimeError: CUDA out of memory\nChildFailedError: rank 0\n", ErrorKind.GPU_MEMORY),
    ],
)
def test_a_warning_about_memory_does_not_explain_a_bug(tmp_path, log, kind):
    (tmp_path / "log").write_text(log)
    assert error_in([tmp_path / "log"]) == kind
