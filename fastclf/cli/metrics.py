"""How well a classifier does, accumulated over batches in constant memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastclf.cli.deciles import Decile, deciles_of

Floats = NDArray[np.float64]

_CALIBRATION_BINS = 10
_ROC_BINS = 1 << 20
# Among few rows, one pair that shares a bin can move the AUC by 1e-4, so their scores are kept.
_EXACT_ROWS = 1 << 16


class Evaluation:
    """Counts and sums over the rows seen so far. A figure that is undefined is NaN."""

    def __init__(self, classes: Sequence[object]) -> None:
        self.classes = list(classes)
        count = len(self.classes)
        self.confusion = np.zeros((count, count), np.int64)
        """Rows are true classes, and columns predicted ones."""
        self._loss = self._squared_error = 0.0
        self._calibration = np.zeros((3, _CALIBRATION_BINS))
        # With more classes the histograms only draw curves, for which a coarse one will do.
        self._histograms = np.zeros((1, 2, _ROC_BINS) if count == 2 else (count, 2, 1 << 10), np.int64)
        # Of the second of two classes, in each of those bins.
        self._probability_sums = np.zeros(_ROC_BINS if count == 2 else 0)
        self._scores: list[tuple[Floats, NDArray[np.bool_]]] = []

    def update(self, truth: NDArray[np.integer[Any]], log_proba: NDArray[np.floating[Any]]) -> None:
        """Add rows: the index of each one's true class (n,), and its log-probabilities (n, classes)."""
        count = len(self.classes)
        if log_proba.shape != (len(truth), count):
            raise ValueError(
                f"expected log-probabilities of shape {len(truth), count}, not {log_proba.shape}"
            )
        if len(truth) and not 0 <= truth.min() <= truth.max() < count:
            raise ValueError(f"class indexes must lie between 0 and {count - 1}")
        rows, predicted = np.arange(len(truth)), log_proba.argmax(axis=1)
        np.add.at(self.confusion.reshape(-1), truth.astype(np.intp) * count + predicted, 1)
        self._loss -= float(log_proba[rows, truth].sum(dtype=np.float64))
        errors = np.exp(log_proba, dtype=np.float64)
        errors[rows, truth] -= 1
        self._squared_error += float(np.square(errors, out=errors).sum())
        if count == 2:
            self._add_calibration(log_proba[:, 1], truth == 1)
            log_odds = log_proba[:, 1].astype(np.float64) - log_proba[:, 0]
            bins = self._add_scores(0, log_odds, truth == 1)
            np.add.at(self._probability_sums, bins, _probability(log_odds))
            if self.rows <= _EXACT_ROWS:
                self._scores.append((log_odds, truth == 1))
        else:
            self._add_calibration(log_proba[rows, predicted], truth == predicted)
            for index in range(count):
                self._add_scores(index, _log_odds(log_proba[:, index]), truth == index)

    def _add_calibration(self, log_proba: NDArray[np.floating[Any]], hit: NDArray[np.bool_]) -> None:
        proba = np.exp(log_proba, dtype=np.float64)
        bins = np.minimum((proba * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
        self._calibration += [np.bincount(bins, weights, _CALIBRATION_BINS) for weights in (None, proba, hit)]

    def _add_scores(self, curve: int, log_odds: Floats, positive: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Bin the log-odds on a scale that is logarithmic on both sides of zero, and give each row's bin.

        Bins of probability would lump together the rows of a confident model, or of a rare class.
        With 2^20 bins, log-odds between 1e-6 and 1e10 in size are told apart to one part in 14,000.
        """
        size = self._histograms.shape[2]
        smallest, largest = (1e-6, 1e10) if size == _ROC_BINS else (1.0, 1e4)
        scaled = np.arcsinh(np.clip(log_odds, -largest, largest) / smallest) / np.arcsinh(largest / smallest)
        bins: NDArray[np.intp] = np.minimum(((scaled + 1) * (size / 2)).astype(np.intp), size - 1)
        np.add.at(self._histograms[curve].reshape(-1), positive * size + bins, 1)
        return bins

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(_ratio(self.confusion.trace(), self.rows))

    @property
    def log_loss(self) -> float:
        """The mean of -log P(true class), with no clipping."""
        return float(_ratio(self._loss, self.rows))

    @property
    def brier_score(self) -> float:
        """The mean squared error of the probabilities: summed over the classes, or of one class of two."""
        return float(_ratio(self._squared_error, self.rows)) / (2 if len(self.classes) == 2 else 1)

    @property
    def support(self) -> NDArray[np.int64]:
        return np.asarray(self.confusion.sum(axis=1))

    @property
    def precision(self) -> Floats:
        return _ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def recall(self) -> Floats:
        return _ratio(self.confusion.diagonal(), self.support)

    @property
    def roc_auc(self) -> float:
        """Defined for two classes, when both have rows. Scores in one bin count as tied."""
        if len(self.classes) != 2 or not self.support.all():
            return np.nan
        false_rate, true_rate = self.roc_curves()[1]
        return float(np.trapezoid(true_rate, false_rate))

    def roc_curves(self) -> dict[int, tuple[Floats, Floats]]:
        """False and true positive rates by class index: of the second of two, or each against the rest."""
        curves = {}
        histograms, _ = self._finest_bins()
        for index, histogram in enumerate(histograms, start=int(len(self.classes) == 2)):
            if histogram.any(axis=1).all():
                above = np.pad(histogram[:, histogram.any(axis=0)][:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
                curves[index] = above[0] / above[0, -1], above[1] / above[1, -1]
        return curves

    def deciles(self) -> list[Decile]:
        """By the probability of the second of two classes. Scores in one bin count as tied."""
        if len(self.classes) != 2:
            return []
        (histogram,), probability_sums = self._finest_bins()
        return deciles_of(histogram.sum(axis=0), histogram[1], probability_sums)

    def _finest_bins(self) -> tuple[NDArray[np.int64], Floats]:
        """The histograms and the sums of probability, with a bin for each score if those were kept."""
        if not self._scores or self.rows > _EXACT_ROWS:
            return self._histograms, self._probability_sums
        log_odds, positive = map(np.concatenate, zip(*self._scores, strict=True))
        levels, bins = np.unique(log_odds, return_inverse=True)
        histogram = np.array(
            [np.bincount(bins[side], minlength=len(levels)) for side in (~positive, positive)]
        )
        return histogram[None], histogram.sum(axis=0) * _probability(levels)

    def calibration_curve(self) -> tuple[Floats, Floats]:
        """Mean probability and observed share in each tenth that has rows.

        The probability is that of the second of two classes, and otherwise of the predicted class.
        """
        rows, proba, hits = self._calibration[:, self._calibration[0] > 0]
        return proba / rows, hits / rows

    def as_dict(self) -> dict[str, Any]:
        """The figures as strict JSON values, so None stands for one that is undefined or infinite."""
        figures = {"accuracy": self.accuracy, "log_loss": self.log_loss, "brier_score": self.brier_score}
        if len(self.classes) == 2:
            figures["roc_auc"] = self.roc_auc
        report = {
            "rows": self.rows,
            **{name: _finite(value) for name, value in figures.items()},
            "classes": [label.item() if isinstance(label, np.generic) else label for label in self.classes],
            "precision": [_finite(value) for value in self.precision],
            "recall": [_finite(value) for value in self.recall],
            "support": self.support.tolist(),
            "confusion_matrix": self.confusion.tolist(),
        }
        if len(self.classes) == 2:
            report["deciles"] = [
                {
                    name: _finite(value) if isinstance(value, float) else value
                    for name, value in each._asdict().items()
                }
                for each in self.deciles()
            ]
        return report


def _probability(log_odds: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-log_odds)))


def _log_odds(log_proba: NDArray[np.floating[Any]]) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(log_proba - np.log(np.abs(np.expm1(log_proba, dtype=np.float64))))


def _ratio(part: Any, whole: Any) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.divide(part, whole))


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
