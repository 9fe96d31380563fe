"""The commands and their options. Each imports its work when it runs, so none pays for another's."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from fastclf import __version__
from fastclf.registry import NAMES_BY_OPTION

app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Model = Annotated[
    Path, Argument(metavar="MODEL", help="A file from `fastclf fit`, or from `save` in Python.")
]
Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="Parquet, Arrow, CSV or TSV: files, folders, globs, or - for standard input."
    ),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The encoding of text files, such as cp1252 or utf-16.")
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, where a file leaves it in doubt.")
]
BadRows = Annotated[
    Literal["fail", "flag"], Option(help="Stop at a row that cannot be scored, or count it and go on.")
]
Priors = Annotated[
    list[str] | None,
    Option(
        "--prior",
        metavar="CLASS=P",
        help="A class's share of this population. Other classes divide the rest.",
    ),
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"fastclf {__version__}")
        raise Exit


@app.callback()
def fastclf(
    _: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit, score and evaluate classifiers on files of any size."""


@app.command()
def fit(
    data: Data,
    label: Annotated[str, Option(metavar="COL", help="The column of classes.")],
    model: Annotated[
        Literal[*NAMES_BY_OPTION],  # type: ignore[valid-type]
        Option(help="The estimator. rda chooses between LDA and QDA by cross-validation."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    drop: Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out.")] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COL", help="A column of numbers or dates that are levels. Text needs none."),
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A parameter, such as C=0.1.")
    ] = None,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Fit a model on every column that is not dropped."""
    from fastclf.cli.fitting import fit_files
    from fastclf.cli.inputs import Files
    from fastclf.rows.files import Roles

    roles = Roles(label, weight, drop or [], categorical or [])
    fit_files(Files(data, encoding, decimal), roles, model, settings or [], output)


@app.command()
def score(
    model: Model,
    data: Data,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="The table to write, or - for CSV on standard output."),
    ],
    keep: Annotated[list[str] | None, Option(metavar="COL", help="A column to copy to the output.")] = None,
    top_k: Annotated[
        int | None, Option(metavar="K", min=1, help="Write only the K most probable classes.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the second of two classes from this probability up.")
    ] = None,
    log_density: Annotated[
        bool, Option("--log-density", help="Add each row's log-density, which is low for an unusual row.")
    ] = False,
    reasons: Annotated[
        int | None,
        Option(metavar="K", min=1, help="Add each row's K leading columns, and their contributions."),
    ] = None,
    verbatim: Annotated[
        bool, Option("--verbatim", help="In CSV and TSV, leave text that a spreadsheet would run as it is.")
    ] = False,
    priors: Priors = None,
    bad_rows: BadRows = "fail",
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Write each row's prediction and probabilities."""
    from fastclf.cli.inputs import Files
    from fastclf.cli.models import open_model
    from fastclf.cli.scoring import LeadingColumns, Outputs, score_files

    state = open_model(model, priors or []).state
    leading = LeadingColumns(state.explainer, reasons) if reasons else None
    outputs = Outputs(state.predictor, top_k, threshold, log_density, leading)
    files = Files(data, encoding, decimal)
    score_files(outputs, files, keep or [], bad_rows == "flag", verbatim, output, model)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of true classes, if not the one fitted on.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the confusion matrix, calibration and ROC curves.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    priors: Priors = None,
    bad_rows: BadRows = "fail",
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
) -> None:
    """Measure a model on labelled rows."""
    from fastclf.cli.evaluating import evaluate_files
    from fastclf.cli.inputs import Files
    from fastclf.cli.models import open_model

    saved = open_model(model, priors or [])
    if not (label := label or saved.label):
        raise ValueError(f"{model}: was fitted in Python, so it names no label; give the column with --label")
    files = Files(data, encoding, decimal)
    evaluate_files(saved.state.predictor, files, label, bad_rows == "flag", as_json, plot)


@app.command()
def info(model: Model) -> None:
    """Describe a model file."""
    from fastclf.cli.reports import describe_model
    from fastclf.model_file import read_model

    print(describe_model(read_model(model)))
