"""One module for each command, with `add_arguments` and `run`. Its docstring is its help.

`run` imports what it needs: --help must be quick, the viewer must not load torch, and the others must not load Qt.
"""
