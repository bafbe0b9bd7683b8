import json

import pytest
from support.imports import AZURE, imported

from packer._model import InputError


def test_an_azureml_script_keeps_its_lines_and_pasted_arguments(project):
    source = {
        "type": "sweep",
        "search_space": {"x": {"type": "choice", "values": [1]}},
        "inputs": {"more": "--epochs 3 --amp"},
        "trial": {
            "command": "pip install a\n# Train.\nt.py {search_space.x} \\\n 2\n--y ${{inputs.more}}",
            "environment": {"image": "i", "conda_file": {"dependencies": ["a"]}},
        },
    }
    sweep, _, warnings = imported(project, json.dumps(source))
    assert sweep.command == "pip install a\n# Train.\nt.py {x} 2 --y --epochs 3 --amp"
    assert "conda specification is written inline" in warnings
    with pytest.raises(InputError, match="holds a distribution of its own, 'C'"):
        imported(project, AZURE.format(x="{type: choice, values: [{C: {type: uniform}}]}"))
