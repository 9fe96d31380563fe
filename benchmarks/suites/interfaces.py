"""Other methods and inputs, on shapes drawn from a seed.

Each job gets three or four shapes over the range of rows, drawn and judged as in the suite `shapes`, with
smaller sizes where peers are slow. `partial_fit` takes ten chunks; for LDA and QDA, where scikit-learn has
none, it fits all rows at once. For QDA and naive Bayes on sparse rows, peers make them dense, and that is
timed. Densities are also computed by NumPy from scikit-learn's fit. Values that are not probabilities agree
to the usual tolerances, relative to 1 + their size. The default mini-batch fit is set against the fastest
solver that reaches its `tol`; one epoch through `partial_fit` must end lower than `SGDClassifier`'s. Files go
through the command and a pandas script in one process, so imports are not counted; the suite `files` counts
them. Dask collections are persisted, in four partitions, on the threaded scheduler.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from benchmarks import jobs, logistic_jobs, method_jobs, table_jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.random_shapes import IN_MEMORY, Draw, Shape, require_lead
from benchmarks.workloads import Data

SHAPES_PER_JOB = 3
DENSE = [container for container in IN_MEMORY if container != "sparse"]
GAUSSIAN, LOGISTIC = jobs.GAUSSIAN_MODELS, ("logistic", "minibatch")


class Job(NamedTuple):
    """`measure(model, data, options)` for a fit. One that `scores` also takes the number of rows."""

    models: Sequence[str]
    measure: Callable[..., Line]
    containers: Sequence[str] = DENSE
    budget: float = 0.3
    scores: bool = False
    weights: bool = False


def _scoring(method: str) -> Callable[..., Line]:
    return lambda model, *arguments: jobs.scoring(model, method, *arguments)


def _density(method: str) -> Callable[..., Line]:
    return lambda model, *arguments: method_jobs.density(model, method, *arguments)


def _logistic(measure: Callable[[logistic_jobs.Problem], Line]) -> Callable[..., Line]:
    return lambda _, data, options: measure(logistic_jobs.Problem(data, options))


JOBS = {
    "transform": Job(["lda"], lambda _, *arguments: method_jobs.transform(*arguments), scores=True),
    "score": Job([*GAUSSIAN, "logistic"], method_jobs.accuracy, scores=True, weights=True),
    **{m: Job(GAUSSIAN, _density(m), scores=True) for m in ("score_samples", "predict_joint_log_proba")},
    **{m: Job(LOGISTIC, _scoring(m), IN_MEMORY, scores=True) for m in jobs.SCORING_METHODS},
    "partial_fit": Job(GAUSSIAN, method_jobs.gaussian_partial_fit, weights=True),
    "partial_fit, one epoch": Job(
        ["minibatch"], _logistic(logistic_jobs.epoch_in_chunks), IN_MEMORY, 0.1, weights=True
    ),
    "fit": Job(["minibatch"], _logistic(logistic_jobs.minibatch_fit), IN_MEMORY, 0.1, weights=True),
    "search": Job(
        ["DiscriminantAnalysisCV"], lambda _, *rest: method_jobs.cross_validation(*rest), budget=0.03
    ),
    "fit, sparse": Job(["qda", "nb"], jobs.gaussian_fit, ["sparse"], weights=True),
    "predict_proba, sparse": Job(["qda", "nb"], _scoring("predict_proba"), ["sparse"], scores=True),
    "fit, Arrow": Job(GAUSSIAN, jobs.gaussian_fit, ["arrow"], weights=True),
    "predict_proba, Arrow": Job(GAUSSIAN, _scoring("predict_proba"), ["arrow"], scores=True),
    "fit command, Parquet": Job(GAUSSIAN, table_jobs.file_fit, ["parquet"]),
    "score command, Parquet": Job(GAUSSIAN, table_jobs.file_scoring, ["parquet"], 0.1, scores=True),
    "fit command, CSV": Job(GAUSSIAN, table_jobs.file_fit, ["csv"], 0.1),
    "score command, CSV": Job(GAUSSIAN, table_jobs.file_scoring, ["csv"], 0.1, scores=True),
    "fit, Dask": Job(GAUSSIAN, table_jobs.dask_fit, ["dask array", "dask frame"]),
    "predict_proba, Dask": Job(GAUSSIAN, table_jobs.dask_scoring, ["dask array", "dask frame"], scores=True),
}


def cases(options: Options) -> Iterator[Case]:
    for title, job in JOBS.items():
        # A stream for each job, so that adding a job moves no other's shapes.
        count = max(SHAPES_PER_JOB, len(job.models))
        draw = Draw([options.seed, crc32(title.encode())], count, job.containers, job.budget)
        if set(job.containers) <= table_jobs.READERS.keys():
            # Polars fixes its number of threads when it is imported.
            draw.serial = [False] * draw.count
        if not job.weights:
            draw.weighted = [False] * draw.count
        models = draw.deal(job.models)
        shapes = list(enumerate(draw.shapes(options)))
        for i, shape in shapes[-1:] if options.tiny else shapes:
            yield f"{models[i]} {title}: {shape}", partial(_measure, title, models[i], shape)


def _measure(title: str, model: str, shape: Shape) -> Line:
    job, workload = JOBS[title], shape.workload
    unshrunk_rows = jobs.ROWS_PER_COLUMN * workload.columns + workload.classes
    data = shape.data(unshrunk_rows if title == "transform" else 0)
    if data.sparse and model in GAUSSIAN:
        data = _with_a_full_row_in_each_class(data)
    with threadpool_limits(shape.options.threads):
        line = job.measure(model, data, shape.options, *[workload.rows] * job.scores)
    if not job.scores and len(data.y) > workload.rows:
        line.notes.append(f"{len(data.y)} rows")
    return require_lead(line)


def _with_a_full_row_in_each_class(data: Data) -> Data:
    """So that no variance within a class is zero, which the two libraries treat differently."""
    _, first = np.unique(data.y, return_index=True)
    in_first = scipy.sparse.csr_matrix(np.isin(np.arange(len(data.y)), first)[:, None])
    ones = scipy.sparse.csr_matrix(np.ones((1, data.values.shape[1]), data.values.dtype))
    # Adding to a negative integer could give zero again.
    return replace(data, values=abs(data.values) + in_first @ ones)
