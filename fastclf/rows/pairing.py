"""Keeping lazy rows with their labels and weights.

Dask promises no order within a shuffled partition, and inputs are matched by position.
"""

import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

# Dask's name for the tasks that deal a partition's rows out to files. Tests fail if it changes.
_DISK_SHUFFLE = "shuffle-partition-"


def with_repeatable_shuffles(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    """The graph, with each shuffle on disk dealing out its partitions in order, and not as threads finish.

    `.values` gives X and y a copy of the shuffle each, and no index by which to notice that they differ.
    """
    tasks = dict(graph)
    for key, task in graph.items():
        if _is_dealing(key) and key[1]:
            tasks[key] = _after, (key[0], key[1] - 1), task
    return tasks


def _is_dealing(key: Hashable) -> bool:
    return isinstance(key, tuple) and str(key[0]).startswith(_DISK_SHUFFLE)


def _after(_: object, result: object) -> object:
    return result


def index_of(values: object, span: slice = slice(None)) -> Any:
    """None for anything but a pandas table or series."""
    pandas = sys.modules.get("pandas")
    return values.index[span] if pandas and isinstance(values, pandas.DataFrame | pandas.Series) else None


def has_disk_shuffle(graph: Mapping[Hashable, object]) -> bool:
    return any(map(_is_dealing, graph))


@dataclass(frozen=True)
class Pairing:
    """How another input's index compares with that of X. Those of partitions add up.

    Unrelated indexes say nothing, but the same one in another order shows that the rows have parted.
    """

    name: str
    differs: bool = False
    # Of sums of the labels' hashes, which do not depend on their order.
    hash_gap: int = 0
    # Whether the two have the same labels in the same order, and those tell one row from another.
    is_proven: bool = True

    @classmethod
    def of(cls, name: str, index: Any, other: Any, needs_proof: bool) -> "Pairing":
        if index is None or other is None:
            return cls(name, is_proven=not needs_proof)
        if not index.equals(other):
            return cls(name, True, _unordered_hash(index) - _unordered_hash(other), not needs_proof)
        is_numbering = isinstance(index, sys.modules["pandas"].RangeIndex)
        return cls(name, is_proven=not needs_proof or (index.is_unique and not is_numbering))

    def __add__(self, other: "Pairing") -> "Pairing":
        is_proven = self.is_proven and other.is_proven
        return Pairing(self.name, self.differs or other.differs, self.hash_gap + other.hash_gap, is_proven)

    def check(self) -> None:
        if self.differs and not self.hash_gap % 2**64:
            raise ValueError(
                f"X and {self.name} have the same index in another order, so their rows have parted, as "
                "after a shuffle that ran once for each, or from_pandas, which sorts; take both from one "
                f"DataFrame, persisted whole if at all, or pass {self.name}.values if positions do match"
            )
        if not self.is_proven:
            raise ValueError(
                f"only one of X and {self.name} comes from a lazy shuffle, whose rows come in no set order, "
                "so they cannot be matched; take both from one DataFrame, persisted whole if at all"
            )


def _unordered_hash(index: Any) -> int:
    return int(sys.modules["pandas"].util.hash_pandas_object(index).to_numpy().sum())
