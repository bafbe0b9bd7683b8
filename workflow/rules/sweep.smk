from packer._snakemake.invocation import Invocation as _Call

_sweep = _Call(workflow, config)
SWEEP_SUMMARY = f"{_sweep.relative}/summary.csv"


localrules:
    sweeppack_plan,
    sweeppack_finish,
    sweeppack_summary,
    sweeppack_trial,


rule sweeppack_summary:
    """The file for your own rules to follow. It counts as made once every trial has succeeded."""
    input:
        lambda _: _sweep.needs,
    output:
        "{root}/summary.csv",
    wildcard_constraints:
        root=_sweep.result_roots,
    run:
        _sweep.driver.write_summary()


rule sweeppack_trial:
    """One trial's folder. As an output Snakemake would delete or copy it; a log it leaves alone."""
    input:
        lambda _: _sweep.needs,
    log:
        "{root}/trials/{id}",
    wildcard_constraints:
        root=_sweep.trial_roots,
        id="[^/]+",
    run:
        _sweep.tidy(log[0])


checkpoint sweeppack_plan:
    """One round: pack the trials that are left."""
    input:
        lambda wildcards: _sweep.receipts_before(wildcards, checkpoints.sweeppack_plan),
    output:
        f"{_sweep.markers}/{{run}}/round-{{round}}/jobs",
    run:
        _sweep.plan(int(wildcards.round), output[0])


rule sweeppack_node:
    """One packed node. The executor submits the runner; nothing of Snakemake runs there."""
    output:
        f"{_sweep.markers}/{{run}}/round-{{round}}/{{job}}.receipt",
    shell:
        "false"


rule sweeppack_finish:
    """Wait for the last round, and fail if a trial did."""
    input:
        lambda wildcards: _sweep.all_receipts(wildcards, checkpoints.sweeppack_plan),
    output:
        f"{_sweep.markers}/{{run}}/finished",
    wildcard_constraints:
        run=_sweep.token,
    run:
        _sweep.finish(output[0])
