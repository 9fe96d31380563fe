"""`fastclf evaluate`."""

import json
from contextlib import closing
from pathlib import Path

from fastclf.cli.inputs import Files, opened_for
from fastclf.cli.metrics import Evaluation
from fastclf.cli.models import labels_of
from fastclf.cli.reports import describe_evaluation
from fastclf.cli.terminal import progress, tell
from fastclf.errors import listed
from fastclf.rows.file_features import labels_among
from fastclf.scoring.files import ScoredTable
from fastclf.scoring.predictor import Predictor
from fastclf.spelling import Spellings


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
    evaluation, known = Evaluation(classes), Spellings(classes)
    problem = f"but the classes are {listed(classes)}; correct it or remove the row"
    with (
        progress("evaluating", scored.table.size) as advance,
        closing(scored.chunks(advance, text=[label])) as chunks,
    ):
        for chunk in chunks:
            checked, _ = labels_among(chunk, label, known, problem)
            for part, log_proba in scored.scored(checked, scored.predictor.predict_log_proba):
                _, truth = labels_among(part, label, known, problem)
                evaluation.update(
                    truth if part.reasons is None else truth[part.reasons.is_null().to_numpy()], log_proba
                )
    return evaluation
