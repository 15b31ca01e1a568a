"""The work that the fork server does once, which each `bide` command would otherwise repeat."""

import gc
from importlib import import_module

from bide.query.parser import parse

# Each fork imports the program that runs the tests, so pytest is among them.
_MODULES = (
    "pytest",
    "bide.inputs.recording",
    "bide.replay",
    "bide.service.running",
    "bide_tools.client",
    "bide_tools.cli",
    "bide_tools.cli.printing",
)

for module in _MODULES:
    import_module(module)
# The first query builds the parser's tables.
parse("SELECT AVG(x) FROM * [RANGE 1 HOUR]")
# A fork's garbage collections would otherwise copy all of these objects' pages.
gc.freeze()
