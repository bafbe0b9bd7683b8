"""Runs one job's trials on the node.

It is shipped as a zip file and runs on the node's own interpreter, so it uses the standard
library of Python 3.8 and ``packer._protocol``, and nothing else.
"""
