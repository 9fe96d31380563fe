"""Three standard workloads.

Correlated Gaussian classes that overlap, as float32 in C order: tall is 2,000,000 x 32 with 2 classes,
multi is 1,000,000 x 64 with 10, and wide is 100,000 x 512 with 10. Peers' exact logistic fits must reach a
gap of 1e-6.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

from benchmarks import jobs, logistic_jobs
from benchmarks.lines import Case, Line, Options
from benchmarks.workloads import WORKLOADS, Workload, generate

# Times faster than the fastest peer, on tall, multi and wide.
FLOORS = {
    "lda fit": (25, 20, 5),
    "qda fit": (12, 10, 6),
    "nb fit": (20, 20, 10),
    "lda predict_proba": (2, 2, 1.3),
    "qda predict_proba": (4, 4, 2.5),
    "nb predict_proba": (20, 20, 20),
    "logistic fit": (15, 10, 3),
    "minibatch two epochs": (30, 30, 10),
    "lda one row": (1, None, None),
}
TWO_EPOCH_GAPS = {"tall": 1e-3, "multi": 1e-2}


def cases(options: Options) -> Iterator[Case]:
    for column, name in enumerate(WORKLOADS):
        for job, floors in FLOORS.items():
            if floor := floors[column]:
                yield f"{name} {job}", partial(_measure, name, job, floor, options)
    _problem.cache_clear()


@lru_cache(maxsize=1)
def _problem(workload: Workload, options: Options) -> logistic_jobs.Problem:
    return logistic_jobs.Problem(generate(workload), options)


def _measure(name: str, job: str, floor: float, options: Options) -> Line:
    workload = WORKLOADS[name].sized(options.tiny)
    data = generate(workload)
    match job.split(maxsplit=1):
        case ["logistic", _]:
            line = logistic_jobs.exact_fit(_problem(workload, options))
        case ["minibatch", _]:
            line = logistic_jobs.two_epochs(_problem(workload, options), TWO_EPOCH_GAPS.get(name))
        case [model, "fit"]:
            line = jobs.gaussian_fit(model, data, options)
        case [model, "one row"]:
            line = jobs.scoring(model, "predict_proba", data, options, rows=1)
        case [model, method]:
            line = jobs.scoring(model, method, data, options)
    return line.require_speedup(floor)
