"""Dealing the rows of batches into hands, so that each hand draws on all the data even if they are sorted."""

import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fastclf.rows.labelled import Batch, joined
from fastclf.schema import Columns

# Rows are dealt in runs of this many: a prime, so that labels that repeat in a cycle are dealt evenly.
RUN_ROWS = 61


def hand_of(hand: int, n_hands: int, run_rows: int, batch: Batch) -> Batch:
    starts = np.arange(hand * run_rows, batch.rows.n_rows, n_hands * run_rows)
    indexes = (starts[:, None] + np.arange(run_rows)).ravel()
    return batch.take(indexes[indexes < batch.rows.n_rows])


def dealt_on_disk(batches: Iterable[Batch], n_hands: int, random: np.random.Generator) -> Iterator[Batch]:
    """For batches that can be read only from first to last. Each hand waits in a temporary file."""
    with TemporaryDirectory(prefix="fastclf-") as folder:
        for batch in batches:
            columns, n_runs = batch.columns, -(-batch.rows.n_rows // RUN_ROWS)
            for hand, owner in enumerate(random.permutation(n_hands)[:n_runs]):
                part = hand_of(hand, n_hands, RUN_ROWS, batch)
                with Path(folder, str(owner)).open("ab") as file:
                    pickle.dump((part.rows, part.classes, part.codes, part.weights), file)
        for path in sorted(Path(folder).iterdir()):
            yield joined(list(_parts_in(path, columns)))


def _parts_in(path: Path, columns: Columns) -> Iterator[Batch]:
    with path.open("rb") as file:
        while file.peek(1):
            yield Batch(columns, *pickle.load(file))
