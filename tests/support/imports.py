"""Other tools' sweep files, and importing them."""

from packer._importing import import_sweep
from packer._trials.expand import load_sweep

AZURE = """\
type: sweep
trial: {{command: "run ${{{{search_space.x}}}}", environment: "azureml:e:1"}}
sampling_algorithm: {{type: random, seed: 3}}
limits: {{max_total_trials: 600}}
search_space: {{x: {x}, other: {{type: uniform, min_value: 0, max_value: 1}}}}
"""
WANDB = "program: t.py\nmethod: random\nrun_cap: 600\nparameters: {{x: {x}, other: {{min: 0.0, max: 1}}}}\n"


def imported(project, source):
    text, warnings = import_sweep(project.write("source.yaml", source))
    return load_sweep(project.write("sweep.yaml", text)), text, " ".join(map(str, warnings))
