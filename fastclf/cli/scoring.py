"""`fastclf score`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fastclf.arrays import Array
from fastclf.cli.inputs import Files, opened_for
from fastclf.cli.models import labels_of
from fastclf.cli.terminal import progress, tell
from fastclf.errors import listed
from fastclf.rows.base import Rows
from fastclf.scoring.explainer import Explainer
from fastclf.scoring.predictor import Predictor
from fastclf.tables import Chunk, FormulaGuard, writing

_REASON = "reason"


@dataclass(frozen=True)
class LeadingColumns:
    """What `--reasons` adds: each row's `count` leading columns, as text, and their contributions."""

    explainer: Explainer
    count: int

    def __post_init__(self) -> None:
        if self.count > (n_columns := self.explainer.predictor.columns.count):
            raise ValueError(f"--reasons is {self.count}, but the model has only {n_columns} columns")

    @property
    def names(self) -> list[str]:
        ranks = range(1, self.count + 1)
        return [f"reason{rank}_{what}" for rank in ranks for what in ("column", "contribution")]

    def of(self, rows: Rows, column_names: pl.Series) -> list[pl.Series]:
        return _interleaved(column_names, *self.explainer.explain_by_position(rows, self.count))


def _interleaved(keys: pl.Series, ranked: Array, values: Array) -> list[pl.Series]:
    """For each rank, the keys that have it, and then their values."""
    pairs = zip(ranked.T, values.T, strict=True)
    return [column for indexes, own in pairs for column in (keys.gather(indexes), pl.Series(own))]


@dataclass(frozen=True)
class Outputs:
    """The columns that scoring adds. Each name starts with a word of ours, so none can be a formula."""

    predictor: Predictor
    top_k: int | None
    threshold: float | None
    log_density: bool
    leading: LeadingColumns | None = None

    def __post_init__(self) -> None:
        n_classes = len(self.predictor.classes)
        if (self.top_k or 0) > n_classes:
            raise ValueError(f"--top-k is {self.top_k}, but the model has only {n_classes} classes")
        if self.threshold is not None:
            if not 0 <= self.threshold <= 1:
                raise ValueError(f"--threshold is {self.threshold:g}; give a probability from 0 to 1")
            if n_classes != 2:
                raise ValueError(f"--threshold needs a model of two classes, and this has {n_classes}")
        if self.log_density and self.predictor.density is None:
            raise ValueError(f"--log-density needs an lda, qda, nb or rda model, not a {self.predictor.name}")

    @cached_property
    def names(self) -> list[str]:
        if self.top_k:
            ranks = range(1, self.top_k + 1)
            scores = [f"top{rank}_{what}" for rank in ranks for what in ("class", "proba")]
        else:
            scores = [f"proba_{label}" for label in labels_of(self.predictor.classes)]
        return [
            "prediction",
            *scores,
            *["log_density"] * self.log_density,
            *(self.leading.names if self.leading else ()),
        ]

    @cached_property
    def _labels(self) -> pl.Series:
        classes = self.predictor.classes
        return pl.Series(labels_of(classes) if classes.dtype.kind in "OSU" else classes)

    @cached_property
    def _column_names(self) -> pl.Series:
        return pl.Series(self.predictor.columns.names, dtype=pl.String)

    @cached_property
    def _indexed(self) -> Predictor:
        """Gives each class as its index, so that labels are looked up only once, by Polars."""
        return replace(self.predictor, classes=np.arange(len(self.predictor.classes)))

    def of(self, rows: Rows) -> pl.DataFrame:
        if self.top_k:
            ranked, proba = self._indexed.predict_top_k(rows, k=self.top_k)
            best, scores = ranked[:, 0], _interleaved(self._labels, ranked, proba)
        else:
            best, proba = self._indexed.predict_with_proba(rows)
            scores = [pl.Series(values) for values in proba.T]
        if self.threshold is not None:
            second = (self._indexed.predict_proba(rows) if self.top_k else proba)[:, 1]
            best = (second >= self.threshold).astype(np.intp)
        if self.log_density:
            scores.append(pl.Series(self._indexed.score_samples(rows)))
        if self.leading:
            scores += self.leading.of(rows, self._column_names)
        return pl.DataFrame(dict(zip(self.names, [self._labels.gather(best), *scores], strict=True)))


def score_files(
    outputs: Outputs, files: Files, kept: Sequence[str], flag: bool, verbatim: bool, output: str, model: Path
) -> None:
    kept = list(dict.fromkeys(kept))
    if taken := [name for name in kept if name in [*outputs.names, *[_REASON] * flag]]:
        raise ValueError(f"--keep {listed(taken)} has the name of a column that scoring writes; rename it")
    guard = None if verbatim else FormulaGuard()
    with (
        opened_for(outputs.predictor, files, kept, flag) as scored,
        writing(
            output,
            [model, *scored.table.paths],
            types={name: scored.table.common_type(name) for name in kept},
            guard=guard,
        ) as write,
        progress("scoring", scored.table.size, beside_output=output == "-") as advance,
        closing(scored.chunks(advance, kept)) as chunks,
    ):
        # A model whose columns had no names now has the file's.
        outputs = replace(outputs, predictor=scored.predictor)
        for chunk in chunks:
            for part, results in scored.scored(chunk, outputs.of):
                columns = _with_reasons(part, results) if flag else results
                write(pl.DataFrame([*part.kept, *columns]))
    if guard and guard.count:
        tell(
            f"put an apostrophe before {guard.count:,} of the cells, which a spreadsheet would run as "
            "formulas; --verbatim leaves them as they are"
        )
    if flag:
        tell(
            f"{scored.n_bad:,} of {scored.n_rows:,} rows were bad"
            + f"; see column {_REASON!r}" * bool(scored.n_bad)
        )


def _with_reasons(chunk: Chunk, results: pl.DataFrame) -> pl.DataFrame:
    """Spread the good rows' results over all rows."""
    if chunk.reasons is None:
        return results.with_columns(pl.lit(None, pl.String).alias(_REASON))
    is_good = chunk.reasons.is_null()
    positions = (is_good.cast(pl.Int64).cum_sum() - 1).set(~is_good, None)
    return pl.DataFrame([*(column.gather(positions) for column in results), chunk.reasons.alias(_REASON)])
