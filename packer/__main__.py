"""``python -m packer`` is the ``sweeppack`` command."""

from packer._cli import main

main()
