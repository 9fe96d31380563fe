"""Shapes drawn from a seed.

Rows (1 to 10,000,000), columns (1 to 2,000) and classes (2 to 1,000) are log-uniform. Columns and classes are
redrawn where a peer would need many seconds, and text labels stop at a million rows. A fit uses at least ten
rows for each class. The target is 2x the fastest peer; 1.5x the limit counts where the peer is within 3x of
it, and a tie counts where the peer takes under 20 microseconds. The aim for the geometric mean is 10x. Peers'
logistic fits need only reach a gap of 1e-4, and are stopped after 2 s or twice fastclf's time, if longer.
"""

from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks import jobs, logistic_jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.random_shapes import Draw, Shape, require_lead


def cases(options: Options) -> Iterator[Case]:
    draw = Draw(options.seed, options.shapes)
    methods = {model: draw.deal(jobs.SCORING_METHODS) for model in jobs.GAUSSIAN_MODELS}
    for i, shape in enumerate(draw.shapes(options)):
        # No peer has a sparse QDA or naive Bayes, and their variances within a class would be zero.
        models = ("lda",) if shape.workload.entries_per_row else jobs.GAUSSIAN_MODELS
        calls = [(model, "fit") for model in (*models, "logistic")]
        for model, method in calls + [(model, methods[model][i]) for model in models]:
            yield f"{i}: {shape} {model} {method}", partial(_measure, model, method, shape)


def _measure(model: str, method: str, shape: Shape) -> Line:
    data, options, rows = shape.data(), shape.options, shape.workload.rows
    with threadpool_limits(options.threads):
        if model == "logistic":
            line = logistic_jobs.exact_fit(logistic_jobs.Problem(data, options), peer_gap=1e-4, patience=2)
        elif method == "fit":
            line = jobs.gaussian_fit(model, data, options)
        else:
            line = jobs.scoring(model, method, data, options, rows)
    if method == "fit" and len(data.y) > rows:
        line.notes.append(f"{len(data.y)} rows")
    return require_lead(line)
