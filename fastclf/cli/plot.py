"""The picture of an evaluation: confusion matrix, calibration and ROC curves."""

import os
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastclf.atomic import replacing
from fastclf.cli.metrics import Evaluation

_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_ANNOTATED = 10
_MOST_TICKS = 30


def check_plot_path(path: str | os.PathLike[str]) -> None:
    """Refuse an unknown format or folder, which is worth doing before a long evaluation."""
    if not Path(path).parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist; create it first")
    if Path(path).suffix.lower() not in _FORMATS:
        raise ValueError(f"{path}: unknown picture format; the name must end in one of {', '.join(_FORMATS)}")


def save_plot(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    """Write the picture in the format that the extension names."""
    check_plot_path(path)
    with replacing(path) as temporary, warnings.catch_warnings():
        # A label in a script that the font lacks shows as boxes, which says as much as the warning.
        warnings.filterwarnings("ignore", "Glyph .* missing from .*font")
        draw(evaluation).savefig(temporary, format=Path(path).suffix[1:].lower(), dpi=130)


def draw(evaluation: Evaluation) -> Figure:
    # Labels come from the data, where `$` is a currency and not the start of a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(figsize=(15, 5.2), layout="constrained")
        labels = [_printable(label) for label in evaluation.classes]
        confusion, calibration, roc = figure.subplots(1, 3)
        _draw_confusion(confusion, evaluation, labels)
        _draw_calibration(calibration, evaluation, labels)
        _draw_roc(roc, evaluation, labels)
        figures = f"accuracy {evaluation.accuracy:.4f}, log loss {evaluation.log_loss:.4g}"
        figure.suptitle(f"{evaluation.rows:,} rows, {figures}")
    return figure


def _printable(label: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    return text if len(text) <= 24 else f"{text[:14]}\N{HORIZONTAL ELLIPSIS}{text[-9:]}"


def _draw_confusion(axes: Axes, evaluation: Evaluation, labels: list[str]) -> None:
    shares = evaluation.confusion / np.maximum(evaluation.support, 1)[:, None]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="share of the true class")
    step = -(-len(labels) // _MOST_TICKS)
    ticks = range(0, len(labels), step)
    axes.set_xticks(ticks, labels[::step])
    if len(labels) * max(map(len, labels)) > 36:
        # Slanted, so that each label ends at its own tick.
        for label in axes.get_xticklabels():
            label.set(rotation=60, rotation_mode="anchor", ha="right", va="center")
    axes.set_yticks(ticks, labels[::step])
    axes.tick_params(labelsize=10 if len(labels) <= _MOST_ANNOTATED else 8)
    axes.set(title="Confusion matrix", xlabel="predicted class", ylabel="true class")
    if len(labels) <= _MOST_ANNOTATED:
        size = min(12, 330 / (len(labels) * len(f"{evaluation.confusion.max():,}")))
        for (row, column), count in np.ndenumerate(evaluation.confusion):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=size)


def _draw_calibration(axes: Axes, evaluation: Evaluation, labels: list[str]) -> None:
    subject = labels[1] if len(labels) == 2 else "the predicted class"
    _draw_unit_square(axes, "Calibration", f"probability of {subject}", "observed share")
    axes.plot(*evaluation.calibration_curve(), marker="o")


def _draw_roc(axes: Axes, evaluation: Evaluation, labels: list[str]) -> None:
    binary = len(labels) == 2
    title = "ROC" if binary else "ROC, each class against the rest"
    _draw_unit_square(axes, title, "false positive rate", "true positive rate")
    curves = evaluation.roc_curves()
    if not curves:
        axes.text(0.5, 0.75, "needs rows of two classes", ha="center")
    elif len(curves) > _MOST_ANNOTATED:
        for curve in curves.values():
            axes.plot(*curve, color="C0", alpha=0.4, linewidth=1)
    else:
        lines = [axes.plot(*curve)[0] for curve in curves.values()]
        names = [f"{labels[1]}: AUC {evaluation.roc_auc:.4f}"] if binary else [labels[at] for at in curves]
        # Named afterwards, since Matplotlib before 3.10 leaves out a name that starts with an underscore.
        legend = axes.legend(lines, ["curve"] * len(lines), loc="lower right")
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)


def _draw_unit_square(axes: Axes, title: str, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linestyle="--", linewidth=1)
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.25)
