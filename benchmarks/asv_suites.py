"""Time, peak memory and cold start across commits, for `asv run` and `asv continuous`."""

import os

from benchmarks.jobs import ESTIMATORS, GAUSSIAN_MODELS, SCORING_METHODS, TRAINING_ROWS, estimator
from benchmarks.suites.startup import script
from benchmarks.workloads import WORKLOADS, Data, generate


def standard_data(workload: str) -> Data:
    """A standard workload, or its miniature when FASTCLF_BENCH_TINY is set."""
    return generate(WORKLOADS[workload].sized(tiny="FASTCLF_BENCH_TINY" in os.environ))


class Fit:
    params = (list(WORKLOADS), list(ESTIMATORS))
    param_names = ("workload", "model")
    timeout = 300

    def setup(self, workload: str, model: str) -> None:
        self.data = standard_data(workload)
        self.model = estimator(model, **({"max_iter": 2, "random_state": 0} if model == "minibatch" else {}))
        self.model.fit(self.data.X, self.data.y)

    def time_fit(self, workload: str, model: str) -> None:
        self.model.fit(self.data.X, self.data.y)

    def peakmem_fit_and_score(self, workload: str, model: str) -> None:
        self.model.fit(self.data.X, self.data.y).predict_proba(self.data.X)


class Score:
    params = (list(WORKLOADS), list(GAUSSIAN_MODELS), list(SCORING_METHODS))
    param_names = ("workload", "model", "method")
    timeout = 300

    def setup(self, workload: str, model: str, method: str) -> None:
        data = standard_data(workload)
        training = data.head(TRAINING_ROWS)
        self.method = getattr(estimator(model).fit(training.X, training.y), method)
        self.arguments = (2,) if method == "predict_top_k" else ()
        self.X, self.row = data.X, data.X[:1]
        self.time_all_rows()
        self.time_one_row()

    def time_all_rows(self, *_: str) -> None:
        self.method(self.X, *self.arguments)

    def time_one_row(self, *_: str) -> None:
        self.method(self.row, *self.arguments)


class Start:
    timeout = 300

    def timeraw_import(self) -> str:
        return "import fastclf"

    def timeraw_first_process(self) -> tuple[str, str]:
        empty_cache = (
            "import os, tempfile\n"
            "cache = tempfile.TemporaryDirectory()\n"
            "os.environ['NUMBA_CACHE_DIR'] = cache.name"
        )
        return script("fastclf"), empty_cache


class WarmStart:
    timeout = 300

    def setup(self) -> None:
        exec(script("fastclf"), {})

    def timeraw_later_process(self) -> str:
        return script("fastclf")
