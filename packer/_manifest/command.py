"""Parses a command's placeholders, and fills them in for a trial.

A value never becomes part of a shell line. The line refers to shell variables that are assigned
before it, so the shell cannot take a value for syntax, whatever quotes surround the placeholder.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packer._manifest.shell_scanner import MARK, CommandError, quoting_at_marks
from packer._model import Trial, Value
from packer._protocol.spec import CommandSpec, Template, TemplatePart

RESOURCE_PLACEHOLDERS = ("resources.gpus", "resources.cpus")
_NAME = r"[^\s{}\"'$`,:;|&<>()\\]+"
_TOKEN = re.compile(r"\{\{|\}\}|\{(" + _NAME + r")\}|[{}]")
_SHELL_VARIABLE = re.compile(r"\$\{(?:[^{}]|\$\{[^{}]*\})*\}")
_OWN_VARIABLE = re.compile(r'"\$\{(_(?:value|path)\d+)\}"')
_PLAIN_NEGATIVE = re.compile(r"-\d+|-\d*\.\d+")


@dataclass(frozen=True)
class Placeholder:
    """A ``{name}`` in a command."""

    name: str
    quoting: str = ""
    """What surrounds the placeholder: '', a quote, 'heredoc' or 'arithmetic'."""

    @property
    def parameter(self) -> str:
        return self.name.removeprefix("--")

    @property
    def is_options(self) -> bool:
        """Whether it stands for whole options, as ``{args}`` and ``{--name}`` do."""
        return self.name == "args" or self.name.startswith("--")

    def is_path(self, has_data: bool) -> bool:
        """Tell whether it is a path, which only the node can fill in."""
        is_shard = self.name == "shard" and has_data
        return is_shard or self.name == "output_dir" or self.name.startswith("inputs.")


class Command:
    """A command, parsed once and filled in for each trial. Raises CommandError."""

    def __init__(self, command: str | Sequence[str]) -> None:
        self.is_shell = isinstance(command, str)
        if isinstance(command, str):
            self.words = [_with_quoting(list(_split(command)))]
        else:
            self.words = [list(_split(word)) for word in command]
        self.placeholders = [
            piece for word in self.words for piece in word if isinstance(piece, Placeholder)
        ]

    def render(self, trial: Trial) -> CommandSpec:
        """Fill in the trial's values, and leave the paths that only the node knows."""
        if self.is_shell:
            line, values, paths = self._shell_line(trial)
            return CommandSpec(shell=_assignments(values) + line, paths=paths)
        return CommandSpec(argv=self._argv(trial))

    def _argv(self, trial: Trial) -> list[Template]:
        """Fill in a command that is a list. Options that stand alone become words of their own."""
        argv: list[Template] = []
        for word in self.words:
            if len(word) == 1 and isinstance(word[0], Placeholder) and word[0].is_options:
                argv += [[TemplatePart("text", option)] for option in _expand(word[0], trial)]
            else:
                argv.append([_template_part(piece, trial) for piece in word])
        return argv

    def by_hand(self, trial: Trial, paths: Mapping[str, str]) -> str:
        """Return a shell line for people, with the values in place wherever that is safe."""
        if not self.is_shell:
            return shlex.join(
                "".join(paths[part.text] if part.kind == "path" else part.text for part in word)
                for word in self._argv(trial)
            )
        line, values, path_names = self._shell_line(trial)
        values |= {variable: paths[name] for variable, name in path_names.items()}
        if any(placeholder.quoting for placeholder in self.placeholders):
            return _assignments(values) + line
        return _OWN_VARIABLE.sub(lambda match: shlex.quote(values[match[1]]), line)

    def _shell_line(self, trial: Trial) -> tuple[str, dict[str, str], dict[str, str]]:
        """Return the line, and the values and the names of paths that its variables stand for."""
        values: dict[str, str] = {}
        paths: dict[str, str] = {}
        line = ""
        for piece in self.words[0]:
            if isinstance(piece, str):
                line += piece
                continue
            if piece.is_path(has_data=trial.shard is not None):
                names = [f"_path{len(paths)}"]
                paths[names[0]] = piece.name
            else:
                names = []
                for word in _expand(piece, trial):
                    names.append(f"_value{len(values)}")
                    values[names[-1]] = word
            references = [f"${{{name}}}" for name in names]
            if piece.quoting == "'":
                line += "'\"" + " ".join(references) + "\"'"
            elif piece.quoting:
                line += " ".join(references)
            else:
                line += " ".join(f'"{reference}"' for reference in references)
        return line, values, paths

    @staticmethod
    def render_variable(text: str, trial: Trial, inputs: Mapping[str, object]) -> Template:
        """Fill in an ``env`` value. Other braces stay as they are, so JSON needs no escapes."""
        known = {"output_dir", *RESOURCE_PLACEHOLDERS, *trial.params}
        if trial.shard:
            known.add("shard")
        known.update(f"inputs.{name}" for name in inputs)
        pieces: Template = []
        for part in re.split(r"(\$\{\w+\}|\{" + _NAME + r"\})", text):
            if re.fullmatch(r"\$\{\w+\}", part):
                pieces.append(TemplatePart("variable", part[2:-1]))
            elif part.startswith("{") and part.endswith("}") and part[1:-1] in known:
                pieces.append(_template_part(Placeholder(part[1:-1]), trial))
            elif part:
                pieces.append(TemplatePart("text", part))
        return pieces


def _assignments(values: Mapping[str, str]) -> str:
    """Write the shell commands that set these variables."""
    return "".join(f"{name}={shlex.quote(text)}; " for name, text in values.items())


def _template_part(piece: str | Placeholder, trial: Trial) -> TemplatePart:
    """Fill in one piece of a word, unless it is a path."""
    if isinstance(piece, str):
        return TemplatePart("text", piece)
    if piece.is_path(has_data=trial.shard is not None):
        return TemplatePart("path", piece.name)
    return TemplatePart("text", " ".join(_expand(piece, trial)))


def _expand(placeholder: Placeholder, trial: Trial) -> list[str]:
    """Return the words that a placeholder other than a path stands for."""
    if placeholder.name == "args":
        return [word for name, value in trial.params.items() for word in _option(name, value)]
    if placeholder.is_options:
        value = trial.params.get(placeholder.parameter)
        return _option(placeholder.parameter, value) if value else []
    if placeholder.name == "resources.gpus":
        return [str(trial.resources.gpu_count)]
    if placeholder.name == "resources.cpus":
        return [str(max(1, int(trial.resources.cpus)))]
    return [trial.params[placeholder.name].text]


def _option(name: str, value: Value) -> list[str]:
    """Spell a parameter as argparse wants it: a flag, or a flag and its values."""
    flag = f"--{name}"
    if value.data is None or isinstance(value.data, bool):
        return [flag] if value.data else []
    if value.items is not None:
        return [flag, *(item.text for item in value.items)]
    if re.fullmatch(r"-[^ ]+", value.text) and not _PLAIN_NEGATIVE.fullmatch(value.text):
        return [f"{flag}={value.text}"]  # As a word of its own, argparse takes it for an option.
    return [flag, value.text]


def _split(text: str) -> Iterator[str | Placeholder]:
    """Split a text into literal pieces and placeholders. ``${...}`` is the shell's."""
    position = 0
    literal = ""
    while token := _TOKEN.search(text, position):
        literal += text[position : token.start()]
        position = token.end()
        variable = _SHELL_VARIABLE.match(text, max(0, token.start() - 1))
        if variable and not text.startswith("{{", token.start()):
            literal += variable[0][1:]
            position = variable.end()
        elif token[1]:
            if literal:
                yield literal
            yield Placeholder(token[1])
            literal = ""
        elif len(token[0]) == 2:
            literal += token[0][0]
        else:
            near = text[token.start() : token.start() + 20]
            cause = f"the brace at '{near}' is no placeholder"
            raise CommandError(cause, "write {{ and }} for literal braces")
    literal += text[position:]
    if literal:
        yield literal


def _with_quoting(pieces: list[str | Placeholder]) -> list[str | Placeholder]:
    """Tell each placeholder what the shell will have open when it gets there."""
    line = "".join(piece if isinstance(piece, str) else MARK for piece in pieces)
    quotings = iter(quoting_at_marks(line))
    return [
        piece if isinstance(piece, str) else Placeholder(piece.name, next(quotings))
        for piece in pieces
    ]
