"""What the registry holds for a subpackage of SciPy's."""

import importlib

from dualarray.interop.registry import ENTRIES


def implementations(package):
    """The implementations by their names within the subpackage."""
    importlib.import_module(f"dualarray.interop.scipy.{package}")
    prefix = f"scipy.{package}."
    entries = [entry for entry in ENTRIES.values() if entry.name.startswith(prefix)]
    return {entry.name.removeprefix(prefix): entry.implementation for entry in entries}
