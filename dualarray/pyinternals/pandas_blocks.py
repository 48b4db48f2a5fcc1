"""The arrays in which pandas keeps a DataFrame or a Series. Its public ways to them take far longer."""

from typing import Any

from dualarray.pyinternals import self_test


def labels_and_arrays(table: Any) -> tuple[list[Any], list[Any]]:
    """The objects that label a table, and the arrays that hold the rest. It needs `blocks_are_visible`."""
    manager = table._mgr
    labels = [*manager.axes, *(tuple(axis.names) for axis in manager.axes), tuple(table.attrs.items())]
    labels += [block.dtype for block in manager.blocks]
    # Arrays of strings, dates and categories wrap an ndarray, and those of Arrow are immutable.
    labels += [getattr(block.values, "_pa_array", None) for block in manager.blocks]
    held = [block.values for block in manager.blocks if not hasattr(block.values, "_pa_array")]
    arrays = [getattr(values, "_ndarray", values) for values in held]
    if table.ndim == 1:
        return [*labels, table.name], arrays
    return labels, arrays + [block.mgr_locs.as_array for block in manager.blocks]


@self_test
def blocks_are_visible() -> bool:
    import pandas  # type: ignore[import-untyped]

    table = pandas.DataFrame({"a": [1.0, 2.0], "b": [3, 4]})
    table.iloc[1, 0] = 5.0
    labels, arrays = labels_and_arrays(table)
    columns = labels_and_arrays(table["b"])[1]
    listed = [array.tolist() for array in arrays + columns]
    return any(each is table.index for each in labels) and listed == [[[1, 5]], [[3, 4]], [0], [1], [3, 4]]
