"""Lets Matplotlib draw numbers that carry derivatives, in the calls that give no numbers back."""

from dualarray.autodiff.levels import innermost
from dualarray.pyinternals.frames import callers

#: ``hist`` and ``contour``, which do return numbers, are not among them.
_DRAWING = frozenset(
    (  # noqa: SIM905
        "annotate axhline axvline bar draw errorbar fill_between imshow pcolormesh plot plot_surface quiver "
        "recache savefig scatter set_data set_xlim set_ylim text"
    ).split()
)


def is_plotting() -> bool:
    """Whether the caller was reached, through libraries alone, from Matplotlib as it draws in a transform."""
    for frame in callers() if innermost() else ():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("dualarray", "matplotlib", "mpl_toolkits", "numpy"):
            break
        if package in ("matplotlib", "mpl_toolkits") and frame.f_code.co_name in _DRAWING:
            return True
    return False
