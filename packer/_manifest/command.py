"""Placeholders in a command.

A value never becomes part of a shell line. The line refers to shell variables that are assigned
before it, so the shell cannot take a value for syntax, whatever quotes surround the placeholder.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packer._model import Trial, Value
from packer._protocol.spec import CommandSpec, Template, TemplatePart

RESOURCE_PLACEHOLDERS = ("resources.gpus", "resources.cpus")
_NAME = r"[^\s{}\"'$`,:;|&<>()\\]+"
_TOKEN = re.compile(r"\{\{|\}\}|\{(" + _NAME + r")\}|[{}]")
_SHELL_VARIABLE = re.compile(r"\$\{(?:[^{}]|\$\{[^{}]*\})*\}")
_HEREDOC = re.compile(r"<<-?[ \t]*(['\"\\]?)([\w.-]+)['\"]?")
_PLAIN_NEGATIVE = re.compile(r"-\d+|-\d*\.\d+")


class CommandError(ValueError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class Placeholder:
    name: str
    quoting: str = ""
    """What surrounds the placeholder: '', a quote, 'heredoc' or 'arithmetic'."""

    @property
    def parameter(self) -> str:
        return self.name.removeprefix("--")

    @property
    def is_options(self) -> bool:
        return self.name == "args" or self.name.startswith("--")

    def is_path(self, has_data: object) -> bool:
        is_shard = self.name == "shard" and bool(has_data)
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
            return CommandSpec(shell=_assigned(values) + line, paths=paths)
        return CommandSpec(argv=self._argv(trial))

    def _argv(self, trial: Trial) -> list[Template]:
        argv: list[Template] = []
        for word in self.words:
            if len(word) == 1 and isinstance(word[0], Placeholder) and word[0].is_options:
                argv += [[TemplatePart("text", option)] for option in _words(word[0], trial)]
            else:
                argv.append([_piece(piece, trial) for piece in word])
        return argv

    def by_hand(self, trial: Trial, paths: Mapping[str, str]) -> str:
        """Return a shell line for people, with the values in place wherever that is safe."""
        if not self.is_shell:
            return shlex.join(
                "".join(paths[part.text] if part.kind == "path" else part.text for part in word)
                for word in self._argv(trial)
            )
        line, values, named = self._shell_line(trial)
        values |= {name: paths[key] for name, key in named.items()}
        if any(placeholder.quoting for placeholder in self.placeholders):
            return _assigned(values) + line
        return re.sub(r'"\$\{(_(?:value|path)\d+)\}"', lambda m: shlex.quote(values[m[1]]), line)

    def _shell_line(self, trial: Trial) -> tuple[str, dict[str, str], dict[str, str]]:
        """The line, and the values and the names of paths that its variables stand for."""
        values: dict[str, str] = {}
        paths: dict[str, str] = {}
        line = ""
        for piece in self.words[0]:
            if isinstance(piece, str):
                line += piece
                continue
            if piece.is_path(trial.shard):
                names = [f"_path{len(paths)}"]
                paths[names[0]] = piece.name
            else:
                names = []
                for word in _words(piece, trial):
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
        """An ``env`` value. Only known placeholders are filled in, so JSON needs no escapes."""
        known = {"output_dir", *RESOURCE_PLACEHOLDERS, *trial.params}
        known.update(["shard"] if trial.shard else ())
        known.update(f"inputs.{name}" for name in inputs)
        pieces: Template = []
        for part in re.split(r"(\$\{\w+\}|\{" + _NAME + r"\})", text):
            if re.fullmatch(r"\$\{\w+\}", part):
                pieces.append(TemplatePart("variable", part[2:-1]))
            elif part.startswith("{") and part.endswith("}") and part[1:-1] in known:
                pieces.append(_piece(Placeholder(part[1:-1]), trial))
            elif part:
                pieces.append(TemplatePart("text", part))
        return pieces


def _assigned(values: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(text)}; " for name, text in values.items())


def _piece(piece: str | Placeholder, trial: Trial) -> TemplatePart:
    if isinstance(piece, str):
        return TemplatePart("text", piece)
    if piece.is_path(trial.shard):
        return TemplatePart("path", piece.name)
    return TemplatePart("text", " ".join(_words(piece, trial)))


def _words(placeholder: Placeholder, trial: Trial) -> list[str]:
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
    flag = f"--{name}"
    if value.data is None or isinstance(value.data, bool):
        return [flag] if value.data else []
    if value.items is not None:
        return [flag, *(item.text for item in value.items)]
    if re.fullmatch(r"-[^ ]+", value.text) and not _PLAIN_NEGATIVE.fullmatch(value.text):
        return [f"{flag}={value.text}"]  # As a word of its own, argparse takes it for an option.
    return [flag, value.text]


def _split(text: str) -> Iterator[str | Placeholder]:
    position, literal = 0, ""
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
            raise CommandError(
                f"the brace at '{near}' is no placeholder", "write {{ and }} for literal braces"
            )
    if literal := literal + text[position:]:
        yield literal


def _with_quoting(pieces: list[str | Placeholder]) -> list[str | Placeholder]:
    """Tell each placeholder what the shell will have open when it gets there."""
    line = "".join(piece if isinstance(piece, str) else "\0" for piece in pieces)
    found = iter(_quoting_of_marks(line))
    return [
        piece if isinstance(piece, str) else Placeholder(piece.name, next(found))
        for piece in pieces
    ]


def _quoting_of_marks(line: str) -> list[str]:
    found: list[str] = []
    stack = [""]
    heredocs: list[re.Match[str]] = []
    at = 0
    while at < len(line):
        char, top = line[at], stack[-1]
        step = 1
        if char == "\0":
            found.append(top if top in ("'", '"') else "arithmetic" if "((" in stack else "")
        elif top == "'":
            if char == "'":
                stack.pop()
        elif char == "\\":
            if line[at + 1 : at + 2] == "\0":
                raise CommandError("a backslash stands before a placeholder", "write two of them")
            step = 2
        elif char == top and char in '"`':
            stack.pop()
        elif line.startswith("$((", at):
            stack += ["((", "("]
            step = 3
        elif line.startswith("$(", at):
            stack.append("(")
            step = 2
        elif char == "`":
            stack.append(char)
        elif top == '"':
            pass
        elif char in "'\"(":
            stack.append(char)
        elif char == ")" and top in ("(", "(("):
            stack.pop()
        elif char == "#" and (at == 0 or line[at - 1] in " \t\n;"):
            step = len(line[at:].partition("\n")[0])
            found += [""] * line.count("\0", at, at + step)
        elif line.startswith("<<<", at):
            step = 3
        elif "((" not in stack and (heredoc := _HEREDOC.match(line, at)):
            heredocs.append(heredoc)
            step = len(heredoc[0])
        elif char == "\n" and heredocs:
            heredoc = heredocs.pop(0)
            end = re.search(rf"\n\t*{re.escape(heredoc[2])}(?=\n|$)", line[at:])
            step = end.end() if end else len(line) - at
            marks = line.count("\0", at, at + step)
            if marks and heredoc[1]:
                cause = "a placeholder stands in a here-document that the shell does not expand"
                raise CommandError(cause, f"write <<{heredoc[2]} without quotes")
            found += ["heredoc"] * marks
        at += step
    if stack[-1] in ("'", '"', "`"):
        raise CommandError(f"a {stack[-1]} in the command is never closed", "close it")
    return found
