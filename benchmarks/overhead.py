"""No-op trials end to end, beside xargs and plain Snakemake: ``python -m benchmarks.overhead``."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.tools import SWEEPPACK, timed

_MANIFEST = """\
version: 1
name: noop
command: /bin/true {{n}}
parameters: {{n: {{randint: [1, {count}]}}}}
resources: {{time: 1s}}
"""
_SNAKEFILE = """\
rule all:
    input: expand("out/{{n}}", n=range({count}))
rule trial:
    output: touch("out/{{n}}")
    shell: "/bin/true {{wildcards.n}}"
"""


def measure(count: int, folder: Path) -> str:
    cores = str(len(os.sched_getaffinity(0)))
    xargs = timed(["sh", "-c", f"seq {count} | xargs -n1 -P{cores} /bin/true"], folder)
    (folder / "sweep.yaml").write_text(_MANIFEST.format(count=count))
    ours = timed([*SWEEPPACK, "run"], folder)
    state = folder / "results/noop/.sweeppack"
    (job,) = state.glob("jobs/*")
    shutil.rmtree(state.parent / "trials")
    (job / "receipt.json").unlink()
    runner = timed([sys.executable, "-I", "-S", *state.glob("code/*.pyz"), job], folder)
    (folder / "Snakefile").write_text(_SNAKEFILE.format(count=count))
    scheduler = "greedy" if count > 1000 else "ilp"
    plain = timed(["snakemake", "--cores", cores, "--scheduler", scheduler], folder)
    cells = [
        f"{count:,}",
        f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB",
        f"{plain.seconds:.0f} s ({scheduler})",
        f"{ours.seconds / plain.seconds:.2f}",
        f"{xargs.seconds:.1f} s",
        f"{1000 * (runner.seconds - xargs.seconds) / count:.1f} ms",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1000, 10_000])
    print("| Trials | sweeppack | Snakemake | Ratio | xargs | Runner over xargs, a trial |")
    print("|---" * 6 + "|")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(count, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
