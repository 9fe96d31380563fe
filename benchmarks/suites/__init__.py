"""One module for each suite: a docstring, which heads its section of the report, and `cases(options)`."""

import pkgutil
from importlib import import_module
from types import ModuleType

# The floors come first because the report's chart leads with them.
NAMES = sorted((module.name for module in pkgutil.iter_modules(__path__)), key=lambda name: name != "floors")
# A user's own file is neither part of `all` nor of the report.
STANDARD = [name for name in NAMES if name != "file"]


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
