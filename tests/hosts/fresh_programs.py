"""Hosts that have imported nothing of fastclf yet, and so import it inside their functions."""

import logging
import multiprocessing
import os
import random
import signal
import sys
import threading
import warnings
from contextlib import suppress


def started_layer():
    import numba

    with suppress(ValueError):
        return numba.threading_layer()
    return None


def global_state():
    import numba
    import numpy as np
    from sklearn import get_config
    from threadpoolctl import threadpool_info

    return {
        "environment": dict(os.environ),
        "start method": multiprocessing.get_start_method(allow_none=True),
        "threading layer": started_layer(),
        "threads": threading.active_count(),
        "thread pools": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "warning filters": repr(warnings.filters),
        "logging": repr([logging.root.level, logging.root.handlers]),
        "signals": repr([signal.getsignal(number) for number in signal.Signals]),
        "random": repr([random.getstate(), np.random.get_state()]),
        "numpy": repr([np.geterr(), np.get_printoptions()]),
        "subnormals": float(np.float64(5e-324) * 2),
        "numba": {name: repr(value) for name, value in vars(numba.config).items() if name.isupper()},
        "scikit-learn": get_config(),
        "interpreter": repr([sys.path, sys.getrecursionlimit(), sys.excepthook]),
    }


def import_everything():
    import fastclf

    heavy = ["numba", "scipy", "sklearn"]
    report = {"fastclf": [name for name in heavy if name in sys.modules]}
    _ = fastclf.ClassMoments, fastclf.score_row
    report["lower layers"] = [name for name in ["sklearn", "pandas", "polars"] if name in sys.modules]

    # What its dependencies do on their own import is not fastclf's doing.
    import sklearn.discriminant_analysis  # noqa: F401

    report["before"] = global_state()
    for name in fastclf.__all__:
        getattr(fastclf, name)
    return report | {"after": global_state()}


def score(most_file_bytes=None):
    """One parallel scoring call, with as little around it as can be, since each test compiles it anew."""
    import resource

    import numpy as np
    from numba.core.event import install_recorder

    import fastclf
    from fastclf.schema import Columns
    from fastclf.scorers import LinearScorer
    from fastclf.scoring.predictor import Predictor

    if most_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_file_bytes, most_file_bytes))
    X, coef = np.random.default_rng(0).standard_normal((100_000, 4)), np.array([[1.0, -2.0, 0.5, 3.0]])
    model = Predictor("model", Columns(4), np.arange(2), LinearScorer.of(coef, np.ones(1), np.zeros(4)))
    with install_recorder("numba:compile") as recorder:
        probabilities = model.predict_proba(X)
    return {
        "error": float(np.abs(probabilities[:, 1] - 1 / (1 + np.exp(-X @ coef[0] - 1))).max()),
        "compiled": sum(event.is_start for _, event in recorder.buffer),
        "layer": started_layer(),
        "package": fastclf.__file__,
    }


def errors_without_jit(model_path):
    import numpy as np

    import fastclf

    X, y = np.random.default_rng(0).standard_normal((3000, 4)), np.arange(3000) % 2
    model = fastclf.load(model_path)
    rows = np.zeros((3000, model.n_features_in_))
    calls = {
        "Gaussian fit": lambda: fastclf.GaussianNB().fit(X, y),
        "logistic fit": lambda: fastclf.LogisticRegression().fit(X[:50], y[:50]),
        "one row": lambda: model.predict(rows[:1]),
        "many rows": lambda: model.predict_proba(rows),
        "warm_up": fastclf.warm_up,
    }
    errors = dict.fromkeys(calls, "")
    for name, call in calls.items():
        try:
            call()
        except ValueError as error:
            errors[name] = str(error)
    return errors
