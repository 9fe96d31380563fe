"""Keeping lazy rows with their labels and weights.

Dask promises no order within a shuffled partition, and inputs are matched by position.
"""

import sys
from collections.abc import Mapping
from itertools import combinations
from typing import Any

# Dask's name for the tasks that deal a partition's rows out to files.
_DISK_SHUFFLE = "shuffle-partition-"


def with_repeatable_shuffles(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph, with each shuffle on disk dealing out its partitions in order, and not as threads finish.

    `.values` gives X and y a copy of the shuffle each, and no index by which to notice that they differ.
    """
    tasks = dict(graph)
    for key, task in graph.items():
        if isinstance(key, tuple) and str(key[0]).startswith(_DISK_SHUFFLE) and key[1]:
            tasks[key] = _after, (key[0], key[1] - 1), task
    return tasks


def _after(_: object, result: object) -> object:
    return result


def index_of(values: object, span: slice = slice(None)) -> Any:
    """None for anything but a pandas table or series."""
    pandas = sys.modules.get("pandas")
    return values.index[span] if pandas and isinstance(values, pandas.DataFrame | pandas.Series) else None


def check_same_order(**indexes: Any) -> None:
    """Unrelated indexes say nothing, but the same one in another order shows that the rows have parted."""
    present = {name: index for name, index in indexes.items() if index is not None}
    for (name, index), (other_name, other) in combinations(present.items(), 2):
        if not index.equals(other) and _unordered_hash(index) == _unordered_hash(other):
            raise ValueError(
                f"{name} and {other_name} have the same index in another order, so their rows have parted, "
                "as after a shuffle that ran once for each; persist the whole DataFrame and then take both "
                f"from it, or pass {other_name}.values if their positions do match"
            )


def _unordered_hash(index: Any) -> int:
    return int(sys.modules["pandas"].util.hash_pandas_object(index).to_numpy().sum())
