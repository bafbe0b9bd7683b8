"""The conditions on parameters that ``exclude`` and ``overrides`` state."""

from collections.abc import Mapping

from packer._manifest.tree import YamlNode
from packer._model import Value


class Condition:
    """Parameter values to look for. A list matches any of its items, or the list itself."""

    def __init__(self, node: YamlNode) -> None:
        self.node = node
        self.wanted = {
            name: [child.value(), *(item.value() for item in child.items)]
            for name, child in node.entries.items()
        }
        self.has_matched = False

    def matches(self, setting: Mapping[str, Value]) -> bool:
        """Tell whether the setting has all the wanted values, and remember if it does."""
        for name, values in self.wanted.items():
            if name not in setting or not any(map(setting[name].matches, values)):
                return False
        self.has_matched = True
        return True
