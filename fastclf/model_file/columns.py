"""The fields that stand for a model's `Columns`."""

import math

import numpy as np

from fastclf.levels import Levels
from fastclf.model_file.contents import Contents
from fastclf.schema import Columns


def put_columns(contents: Contents, columns: Columns) -> None:
    contents.put(
        label=columns.label,
        n_columns=int(columns.count),
        column_names=columns.names and list(map(str, columns.names)),
        refuses_unseen=columns.refuses_unseen,
        marked=list(columns.marked),
    )
    # Levels are plain JSON already, and there may be millions.
    contents.header["categorical"] = [
        {"column": at, "ordered": levels.is_ordered, "levels": list(levels.values)}
        for at, levels in columns.levels.items()
    ]
    contents.put_arrays("columns", fills=np.array(columns.fills) if columns.fills else None)


def columns_of(contents: Contents) -> Columns:
    count, names = contents.count("n_columns"), contents.optional("column_names", list)
    if not count:
        raise ValueError("it has no columns")
    if names is not None and not (set(map(type, names)) == {str} and len(set(names)) == len(names) == count):
        raise ValueError(f"its header does not name {count} different columns")
    if not isinstance(described := contents.header.get("categorical"), list):
        raise ValueError("its header has no 'categorical'")
    found, marked = list(map(_levels, described)), contents.value("marked", list)
    if not _are_positions([at for at, _ in found], count):
        raise ValueError("its header's levels do not fit its columns")
    has_fills = "columns.fills" in contents.arrays
    fills = contents.array("columns.fills", (count - len(found),), finite=False) if has_fills else np.empty(0)
    if np.isinf(fills).any():
        raise ValueError("array 'columns.fills' has an infinite value")
    if not _are_positions(marked, len(fills)) or np.isnan(fills[marked]).any():
        raise ValueError("its header's marks of holes do not fit its columns")
    return Columns(
        count,
        tuple(names) if names else None,
        dict(found),
        tuple(map(float, fills)) or None,
        tuple(marked),
        contents.value("refuses_unseen", bool),
        contents.optional("label", str),
    )


def _are_positions(positions: list[int], count: int) -> bool:
    return all(type(at) is int and 0 <= at < count for at in positions) and positions == sorted(
        set(positions)
    )


def _levels(described: object) -> tuple[int, Levels]:
    match described:
        case {"column": int(at), "ordered": bool(is_ordered), "levels": list(values)} if values:
            filled = values[:-1] if values[-1] is None else values
            types = set(map(type, filled))
            if types == {str} or (
                types <= {int, float, bool} and all(abs(each) < math.inf for each in filled)
            ):
                levels = Levels(tuple(values), is_ordered)
                if len(levels.spellings.exact) == len(values):
                    return at, levels
    raise ValueError("its header's levels are not different texts or numbers")
