"""Packs the runner into one file that any Python can run."""

import hashlib
import io
import zipfile
from pathlib import Path

from packer._protocol.files import write_atomically

_PACKAGES = ("_protocol", "_runner")
_MAIN = """\
import sys
if sys.version_info < (3, 8):
    sys.exit("sweeppack needs Python 3.8 or newer on the node, and found " + sys.version.split()[0])
from packer._runner.main import main
main()
"""


def write_runner(folder: Path) -> Path:
    """Write the zip file under a name that follows from its content, and return its path."""
    home = Path(__file__).parents[1]
    sources = sorted(path for name in _PACKAGES for path in (home / name).rglob("*.py"))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        bundle.writestr(zipfile.ZipInfo("__main__.py"), _MAIN)
        bundle.writestr(zipfile.ZipInfo("packer/__init__.py"), "")
        for source in sources:
            name = source.relative_to(home.parent).as_posix()
            bundle.writestr(zipfile.ZipInfo(name), source.read_bytes())
    path = folder / f"runner-{hashlib.sha256(content.getvalue()).hexdigest()[:12]}.pyz"
    if not path.exists():
        write_atomically(path, content.getvalue())
    return path
