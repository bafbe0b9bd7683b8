import textwrap

import pytest
from support.manifests import HEAD

from packer._trials.expand import load_sweep


@pytest.fixture
def sweep(project):
    return lambda text, head=HEAD: load_sweep(
        project.write("sweep.yaml", head + textwrap.dedent(text))
    )
