"""The dict behind xarray's ``set_options``, in which a setting can be changed for as long as a transform runs."""

import sys
from typing import Any

from dualarray.pyinternals import self_test


def _found() -> Any:
    return getattr(sys.modules.get("xarray.core.options"), "OPTIONS", None)


@self_test
def _holds_the_options() -> bool:
    import xarray

    with xarray.set_options(display_width=77):
        return bool(_found()["display_width"] == 77)


def options() -> dict[str, Any]:
    """The dict, or an empty one if xarray is not loaded or keeps its options elsewhere."""
    return _found() if _found() is not None and _holds_the_options() else {}
