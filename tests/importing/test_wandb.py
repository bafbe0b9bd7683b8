import pytest
from support.imports import WANDB, imported

from packer._model import InputError


def test_what_cannot_be_imported_is_refused_with_the_reason(project):
    with pytest.raises(InputError, match=r"source.yaml:4:17: the distribution 'zipf' is unknown"):
        imported(project, WANDB.format(x="{distribution: zipf}"))
    with pytest.raises(InputError, match="only the W&B Launch job j"):
        imported(project, "job: j\nmethod: grid\nparameters: {}")
