"""Models and evaluations as plain text."""

import math
from collections.abc import Iterable, Mapping, Sequence

from fastclf.cli.deciles import Decile
from fastclf.cli.metrics import Evaluation
from fastclf.cli.models import labels_of
from fastclf.cli.terminal import printable
from fastclf.gaussian.state import GaussianState
from fastclf.levels import Levels
from fastclf.model_file import SavedModel

_MOST_CONFUSED = 30
_MOST_LEVELS, _LONGEST_LEVEL = 10, 40


def describe_model(saved: SavedModel) -> str:
    state, columns = saved.state, saved.state.columns
    facts = {
        "estimator": saved.estimator,
        "parameters": _assignments(saved.parameters),
        "chosen": _assignments(saved.chosen),
        "label": saved.label,
        "classes": _joined(labels_of(state.classes)),
    }
    if isinstance(state, GaussianState):
        facts["priors"] = _joined(f"{prior:.4g}" for prior in state.priors)
        facts["rows"] = f"{state.moments.n_rows:,}" if state.moments.scatter.size else None
    else:
        facts["fit"] = f"{'converged' if state.converged else 'not converged'} after {state.n_iter} steps"
    facts["columns"] = f"{columns.count}: {_joined(columns.names or ['unnamed'])}"
    lines = [f"{name:12}{text}" for name, text in facts.items() if text]
    lines += [f"{'levels':12}{columns.key(at)}: {_briefly(levels)}" for at, levels in columns.levels.items()]
    if columns.marked:
        lines.append(f"{'holes in':12}{_joined(columns.key(columns.numeric[at]) for at in columns.marked)}")
    return "\n".join(map(printable, lines))


def describe_evaluation(evaluation: Evaluation) -> str:
    figures = [
        ["rows", f"{evaluation.rows:,}"],
        ["accuracy", _figure(evaluation.accuracy)],
        ["log loss", _figure(evaluation.log_loss)],
        ["Brier score", _figure(evaluation.brier_score)],
    ]
    labels = list(map(printable, evaluation.classes))
    if len(labels) == 2:
        figures.append(["ROC AUC", _figure(evaluation.roc_auc)])
    by_class = zip(labels, evaluation.precision, evaluation.recall, evaluation.support, strict=True)
    classes = [
        [label, _figure(precision), _figure(recall), f"{rows:,}"]
        for label, precision, recall, rows in by_class
    ]
    parts = [_aligned(figures), _aligned([["class", "precision", "recall", "rows"], *classes])]
    if len(labels) > _MOST_CONFUSED:
        return "\n\n".join([*parts, "The confusion matrix is too wide to print; --json has it."])
    counts = [
        [label, *(f"{n:,}" for n in row)] for label, row in zip(labels, evaluation.confusion, strict=True)
    ]
    parts.append(_aligned([["true \\ predicted", *labels], *counts]))
    if deciles := evaluation.deciles():
        parts.append(f"By probability of {labels[1]}, from the highest\n{_decile_table(deciles)}")
    return "\n\n".join(parts)


def _decile_table(deciles: Sequence[Decile]) -> str:
    titles = ["decile", "rows", "mean probability", "observed rate", "captured", "cumulative", "lift"]
    lines = [[str(decile), f"{rows:,}", *map(_figure, figures)] for decile, rows, *figures in deciles]
    return _aligned([titles, *lines])


def _joined(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def _briefly(levels: Levels) -> str:
    texts = ["(missing)" if value is None else str(value) for value in levels.values[:_MOST_LEVELS]]
    first = _joined(text if len(text) <= _LONGEST_LEVEL else f"{text[:_LONGEST_LEVEL]}..." for text in texts)
    return first if len(levels) <= _MOST_LEVELS else f"{first}, ... ({len(levels):,} in all)"


def _assignments(values: Mapping[str, object]) -> str:
    return _joined(f"{name}={value!r}" for name, value in values.items())


def _figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
