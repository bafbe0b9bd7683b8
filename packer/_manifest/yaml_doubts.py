"""Parameters that are valid YAML, but probably not what was meant."""

import re
from collections.abc import Iterator

from packer._manifest.tree import YamlNode
from packer._model import Diagnostic

_NUMBER = r"-?[0-9.]*[0-9](?:e-?[0-9]+)?"
_NUMBERS = re.compile(rf"{_NUMBER}(?:(?:, | ){_NUMBER})+")


def find_slips(root: YamlNode) -> Iterator[Diagnostic]:
    for block in (*root.get("parameters").listed(), *root.get("trials").items[:1000]):
        for name, node in block.entries.items():
            if ":" in name and node.data is None:
                yield node.problem(f"'{name}' is read as a name", "put a space after the colon")
            if found := next(filter(None, map(_slip, node.listed()[:1000])), None):
                yield found


def _slip(value: YamlNode) -> Diagnostic | None:
    text = value.text[:200]
    if value.data == 0 and text == "000":
        return value.problem("000 is a value of its own", "leave out the thousands separator")
    if isinstance(value.data, str) and _NUMBERS.fullmatch(text):
        return value.problem(f"'{text}' is one text", "for several values, write [a, b]")
    if re.fullmatch("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]", text):
        return value.problem(f"the curly quotes of {text} reach the script", "use straight ones")
    return None
