"""`fastclf evaluate`."""

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from fastclf.cli.inputs import Files, ScoredTable, codes_of, opened_for
from fastclf.cli.metrics import Evaluation
from fastclf.cli.models import labels_of
from fastclf.cli.reports import describe_evaluation
from fastclf.cli.terminal import progress, tell
from fastclf.errors import listed, shown
from fastclf.scoring.predictor import Predictor
from fastclf.tables import Batch


def evaluate_files(
    predictor: Predictor, files: Files, label: str, flag: bool, as_json: bool, plot: Path | None
) -> None:
    if plot:
        # Matplotlib takes longer to import than most evaluations take to run.
        from fastclf.cli.plot import check_plot_path, save_plot

        check_plot_path(plot)
    with opened_for(predictor, files, [label], flag) as scored:
        evaluation = _measure(scored, label)
    if flag:
        tell(f"{scored.n_bad:,} of {scored.n_rows:,} rows were bad, and are left out")
    if not evaluation.rows:
        raise ValueError(f"{scored.table.paths[0]}: has no rows to evaluate")
    print(json.dumps(evaluation.as_dict(), default=str) if as_json else describe_evaluation(evaluation))
    if plot:
        save_plot(evaluation, plot)


def _measure(scored: ScoredTable, label: str) -> Evaluation:
    classes = labels_of(scored.predictor.classes)
    evaluation = Evaluation(classes)
    with (
        progress("evaluating", scored.table.size) as advance,
        closing(scored.batches(advance, text=[label])) as batches,
    ):
        for batch in batches:
            checked = _flagging_unknown(batch, label, classes)
            for part, log_proba in scored.scored(checked, scored.predictor.predict_log_proba):
                truth = part.text[label]
                if part.reasons is not None:
                    truth = truth.filter(part.reasons.is_null())
                evaluation.update(codes_of(truth, classes).to_numpy(), log_proba)
    return evaluation


def _flagging_unknown(batch: Batch, label: str, classes: Sequence[object]) -> Batch:
    return batch.flagging(
        codes_of(batch.text[label], classes).is_null(),
        batch.text[label],
        lambda cell: (
            f"holds {shown(cell)}, but the classes are {listed(classes)}; correct it or remove the row"
        ),
    )
