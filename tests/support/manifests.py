"""The start of a manifest, and what its trials are."""

HEAD = "version: 1\nname: s\ncommand: run {args}\n"


def settings(sweep):
    return [trial.data for trial in sweep.trials]


def ids(sweep):
    return [trial.id for trial in sweep.trials]
