"""Your own table.

Its numeric columns are the features, and rows with a missing value are left out.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars
import polars.selectors

from benchmarks import jobs, logistic_jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.workloads import Data


def cases(options: Options) -> Iterator[Case]:
    data = _read(options)
    for model in jobs.GAUSSIAN_MODELS:
        fit = partial(jobs.gaussian_fit, model, data)
        score = partial(jobs.scoring, model, "predict_proba", data)
        yield f"{model} fit", partial(_alone_if_refused, fit, options)
        yield f"{model} predict_proba", partial(_alone_if_refused, score, options)
    yield "logistic fit", partial(logistic_jobs.exact_fit, logistic_jobs.Problem(data, options), 1e-4)


def _alone_if_refused(measure: Callable[[Options], Line], options: Options) -> Line:
    try:
        return measure(options)
    except np.linalg.LinAlgError:
        line = measure(replace(options, peers=False))
        line.notes.append("scikit-learn refuses a singular covariance")
        return line


def _read(options: Options) -> Data:
    path = options.file
    assert path is not None
    if not path.is_file():
        sys.exit(f"{path} is not a file")
    parquet = path.suffix == ".parquet"
    table = polars.read_parquet(path) if parquet else polars.read_csv(path, infer_schema_length=None)
    label = options.label or table.columns[-1]
    if label not in table.columns:
        sys.exit(f"{path} has no column {label!r}; pass one of these as --label: {', '.join(table.columns)}")
    features = table.drop(label).select(polars.selectors.numeric()).columns
    if not features:
        sys.exit(f"{path} has no numeric columns; it must be Parquet or comma-separated")
    kept = table.select(*features, label).fill_nan(None).drop_nulls()
    print(f"{kept.height} of {table.height} rows, {len(features)} numeric columns, label {label!r}")
    return Data(kept.select(features).to_numpy(order="c"), np.array(kept[label].to_list()))
