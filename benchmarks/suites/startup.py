"""Start-up.

A whole process that imports the library, fits LDA on 300,000 x 20 and scores it, against the same script with
scikit-learn's default LDA: first with an empty cache of compiled kernels, then with a filled one.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.agreement import check_agreement
from benchmarks.lines import Case, Line, Options
from benchmarks.stopwatch import best_of, run_once


def script(module: str, rows: int = 300_000) -> str:
    # It makes its own rows, so that it imports nothing but NumPy and the library.
    return f"""
import numpy as np
from {module} import LinearDiscriminantAnalysis
rng = np.random.default_rng(0)
y = rng.integers(2, size={rows})
X = rng.standard_normal(({rows}, 20)) + 0.3 * y[:, None]
proba = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
"""


def cases(options: Options) -> Iterator[Case]:
    with TemporaryDirectory() as cache:
        yield "first process ever", partial(_measure, cache, True, options)
        yield "later processes", partial(_measure, cache, False, options)


def _run(module: str, cache: str, options: Options) -> np.ndarray:
    source = (script(module, 600) if options.tiny else script(module)) + "print(*proba[::100, 0][:100])"
    # A tiny run keeps the usual cache, since compiling does not shrink with the rows.
    environment = None if options.tiny else os.environ | {"NUMBA_CACHE_DIR": cache}
    return np.array(subprocess.check_output([sys.executable, "-c", source], env=environment).split(), float)


def _measure(cache: str, first: bool, options: Options) -> Line:
    ours = partial(_run, "fastclf", cache, options)
    seconds, answer = run_once(ours)
    line = Line(seconds if first else min(seconds, best_of(ours, options, runs=2)))
    if options.peers:
        theirs = partial(_run, "sklearn.discriminant_analysis", cache, options)
        seconds, expected = run_once(theirs)
        line.peer = "scikit-learn"
        line.other_seconds = seconds if options.tiny else min(seconds, best_of(theirs, options, runs=2))
        check_agreement(line, "predict_proba", answer, expected, answer.dtype)
    return line.require_time_within(7 if first else 1.3)
