"""Scoring inside your own compiled loop, with no Python between one row and the next."""

import numba
import numpy as np

import fastclf
from fastclf import score_row


@numba.njit(nogil=True)
def first_alarm(scorer, readings, patience):
    """The first time at which a fault has been likelier than not for `patience` readings on end, or -1."""
    probabilities = np.empty(len(scorer.offsets))
    streak = 0
    for time in range(len(readings)):
        if score_row(scorer, readings[time], probabilities) < 0:
            raise ValueError("a reading has the wrong length or is not finite")
        streak = streak + 1 if probabilities[1] > 0.5 else 0
        if streak == patience:
            return time
    return -1


def readings_of(is_faulty: np.ndarray, seed: int) -> np.ndarray:
    """Four sensors, which a fault makes three times as noisy."""
    noise = np.random.default_rng(seed).standard_normal((len(is_faulty), 4))
    return 20 + noise * np.where(is_faulty, 3.0, 1.0)[:, None]


if __name__ == "__main__":
    labels = np.arange(2000) % 2 == 1
    model = fastclf.QuadraticDiscriminantAnalysis().fit(readings_of(labels, seed=0), labels)
    stream = readings_of(np.arange(100_000) >= 60_000, seed=1)
    print(f"The fault began at 60000; the alarm rang at {first_alarm(model.scorer_, stream, 8)}.")
