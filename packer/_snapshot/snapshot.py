"""The code as it is at submission."""

import base64
import contextlib
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from packer._manifest.schema import manifest_schema
from packer._model import Diagnostic, InputError, Sweep
from packer._model.units import GIB, MIB, count, format_size
from packer._results.io import write_object

MAX_SIZE = 2 * GIB
MAX_FILES = 50_000
_LARGE = 50 * MIB
_NEVER = {
    ".git",
    ".hg",
    ".snakemake",
    ".sweeppack",
    "__pycache__",
    ".ipynb_checkpoints",
    ".DS_Store",
}
_NEVER |= {".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_OUTPUTS = re.compile(r"(output|out|log|result|checkpoint|ckpt|run|figure|plot|artifact)s?", re.I)
_OURS = re.compile(rb'<meta name="generator" content="sweeppack">|(?m:^executor: sweeppack$)')
_IGNORE_FILES = (".gitignore", ".amlignore")

Rules = list[tuple[Path, GitIgnoreSpec]]


class Snapshot:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.root = sweep, sweep.code
        self.files: dict[str, int] = {}
        self.symlinks: dict[str, str] = {}
        self.folders: list[str] = []
        self.links = {name: str(self.root / name) for name in sweep.links}
        self.left_out: list[str] = []
        self._not_code = {piece.file for t in sweep.trials if t.shard for piece in t.shard.pieces}
        self._not_code |= {self.root / name for name in ("nohup.out", f"{sweep.name}-plan.html")}
        self._scan(self.root, _inherited_rules(self.root, sweep.manifest.parent))

    def _scan(self, folder: Path, rules: Rules) -> None:
        rules = rules + _rules_in(folder)
        for path in sorted(folder.iterdir()):
            name = path.relative_to(self.root).as_posix()
            is_folder = os.path.isdir(path)
            if path.name in _NEVER or name in self.links or (is_folder and _is_not_code(path)):
                continue
            is_ignored = _is_ignored(path, is_folder, rules) or not os.access(path, os.R_OK)
            if is_folder and path in (self.sweep.results, self.sweep.results.parent):
                others = [other for other in path.iterdir() if not self._is_ours(other)]
                if path == self.sweep.results or not others:
                    continue
                is_ignored |= not any(other.suffix == ".py" for other in others)
            if is_ignored:
                is_empty = is_folder and os.access(path, os.R_OK) and not any(path.iterdir())
                if is_empty or (is_folder and _OUTPUTS.fullmatch(path.name)):
                    self.folders.append(name)  # The script may count on finding it there.
                self.left_out += [name + "/" * is_folder] * (not is_empty)
            elif is_folder and path.is_symlink():
                target = path.resolve()
                if target.is_relative_to(self.root.resolve()):
                    self.symlinks[name] = os.path.relpath(target, folder.resolve())
                else:
                    self.links[name] = str(target)
            elif is_folder:
                self.folders.append(name)
                self._scan(path, rules)
            elif path.is_file() and path not in self._not_code:
                self.files[name] = path.stat().st_size
                if len(self.files) > MAX_FILES:
                    raise self._too_large(f"more than {MAX_FILES:,} files")

    def _is_ours(self, path: Path) -> bool:
        return path == self.sweep.results or path.name == ".calls" or _is_not_code(path)

    def _too_large(self, amount: str) -> InputError:
        cause = f"the code folder {self.root} holds {amount}, and each trial would get a copy"
        fix = f"point `code` at the source, or add `link: [{self._heaviest()}]`"
        return InputError(Diagnostic(self.sweep.locate("code"), cause, fix))

    def _heaviest(self) -> str:
        weights: dict[str, int] = {}
        for name, size in self.files.items():
            top = name.partition("/")[0]
            weights[top] = weights.get(top, 0) + size + 4096
        return max(weights, key=weights.__getitem__)

    def notes(self) -> Iterator[str]:
        size = sum(self.files.values())
        linked = f"; linked: {', '.join(self.links)}" if self.links else ""
        yield f"Code snapshot: {count(len(self.files), 'file')}, {format_size(size)}{linked}."
        if size > _LARGE:
            yield f"Each trial gets a copy. If this is data, add `link: [{self._heaviest()}]`."
        if self.left_out:
            names = sorted(
                self.left_out,
                key=lambda n: (n.startswith("."), n[:-1] in self.folders, not n.endswith("/"), n),
            )
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            yield f"Left out by ignore files: {', '.join(names[:5])}{more}."
            link = f"link: [{names[0].rstrip('/')}]"
            yield f"If trials read one, and never write there, add to the manifest: `{link}`."

    def write(self, folder: Path) -> str:
        """The same code gives the same bytes, and so the same name."""
        size = sum(self.files.values())
        if size > MAX_SIZE:
            raise self._too_large(f"{format_size(size)}, over the limit of {format_size(MAX_SIZE)}")
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / "partial.tar"
        with tarfile.open(partial, "w") as tar:
            for name in [*self.folders, *self.symlinks]:
                entry = tarfile.TarInfo(name)
                entry.type = tarfile.SYMTYPE if name in self.symlinks else tarfile.DIRTYPE
                entry.mode, entry.linkname = 0o755, self.symlinks.get(name, "")
                tar.addfile(entry)
            for name in self.files:
                content = (self.root / name).read_bytes()
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                entry.mode = 0o755 if (self.root / name).stat().st_mode & 0o100 else 0o644
                tar.addfile(entry, io.BytesIO(content))
        name = f"{_digest(partial).hex()[:16]}.tar"
        partial.replace(folder / name)
        write_object(folder / f"{self.code_hash}.json", self.digests)
        return name

    @cached_property
    def digests(self) -> dict[str, str]:
        """Of the files that may bear on a result."""
        bystanders = {*self.sweep.sources, *_made_by_snakemake(self.sweep.manifest.parent)}
        paths = {name: self.root / name for name in self.files}
        return {
            name: _digest(path).hex()[:16]
            for name, path in paths.items()
            if path not in bystanders and not _is_paperwork(path)
        }

    @cached_property
    def code_hash(self) -> str:
        return hashlib.sha256(json.dumps(self.digests).encode()).hexdigest()[:16]

    @cached_property
    def inputs_hash(self) -> str | None:
        """From names, sizes and times: data is too large to read for this."""
        roots = [Path(data.path) for data in self.sweep.inputs.values() if not data.remote]
        whole = hashlib.sha256()
        for root in roots:
            for path in [root] if root.is_file() else sorted(root.rglob("*")):
                if path.is_file():
                    found = path.stat()
                    facts = f"{path.relative_to(root)} {found.st_size} {int(found.st_mtime)}\0"
                    whole.update(os.fsencode(facts))
        return whole.hexdigest()[:16] if roots else None

    @cached_property
    def commit(self) -> str | None:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
            done = subprocess.run(
                command, cwd=self.root, capture_output=True, text=True, timeout=30
            )
            return done.stdout.strip() or None
        return None


def _is_not_code(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", ".sweeppack"))


def _is_paperwork(path: Path) -> bool:
    """Logs and notes, our own pages, other sweeps' manifests, and what runs the workflow."""
    if path.suffix in (".html", ".yaml", ".yml"):
        with path.open("rb") as file:
            start = file.read(1 << 16)
        keys = {key.decode() for key in re.findall(rb"(?m)^(\w+):", start)}
        is_manifest = (
            {"version", "name", "command"} <= keys <= manifest_schema()["properties"].keys()
        )
        return is_manifest or _OURS.search(start) is not None
    return path.suffix in (".log", ".out", ".err") or path.name in ("README.md", "Snakefile")


def _made_by_snakemake(project: Path) -> Iterator[Path]:
    """It keeps a record for each output, under the output's path in base 64."""
    for record in project.glob(".snakemake/metadata/*"):
        with contextlib.suppress(ValueError):
            yield project / base64.urlsafe_b64decode(record.name).decode()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _rules_in(folder: Path) -> Rules:
    rules = []
    for name in _IGNORE_FILES:
        if (folder / name).is_file():
            lines = []
            for line in (folder / name).read_text("utf-8-sig", "replace").splitlines():
                with contextlib.suppress(ValueError):  # Git, too, passes over a broken pattern.
                    GitIgnoreSpec.from_lines([line])
                    lines.append(line)
            rules.append((folder, GitIgnoreSpec.from_lines(lines)))
    return rules


def _inherited_rules(root: Path, project: Path) -> Rules:
    """Those of the folders above, up to the repository's top or else the manifest's folder."""
    chain = [root, *root.parents]
    tops = [index for index, folder in enumerate(chain) if (folder / ".git").exists()]
    top = tops[0] if tops else chain.index(project) if project in chain else 0
    rules = [rule for folder in reversed(chain[1 : top + 1]) for rule in _rules_in(folder)]
    # Code that is itself in an ignored folder is still the code.
    return [rule for rule in rules if not _is_ignored(root, True, [rule])]


def _is_ignored(path: Path, is_folder: bool, rules: Rules) -> bool:
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
