"""Logistic problems of every shape and with every awkwardness, each drawn from a seed."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# Rows, columns and classes.
SMALLEST, LARGEST = np.array([20, 1, 2]), np.array([200_000, 20_000, 200])
# A larger table is drawn sparse, so that it and the oracle's copies fit in a few gigabytes.
MOST_DENSE_CELLS = 3e7
MOST_STORED_CELLS = 3e6
CODES = [-999, 999, 99999, 99999999, 1e9]


class Problem(NamedTuple):
    X: np.ndarray | sparse.csr_array
    y: np.ndarray
    weights: np.ndarray | None = None
    C: float = 1.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    description: str = ""


def log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def draw_shape(random, budget):
    while True:
        rows, columns, classes = log_uniform(random, SMALLEST, LARGEST + 1).astype(int).tolist()
        # The two-class kernels are their own code, and would otherwise get one problem in eleven.
        classes = 2 if random.random() < 0.25 else classes
        if rows * columns * classes < budget and rows >= 2 * classes:
            return rows, columns, classes


def dense_table(random, rows, columns, traits):
    X = random.standard_normal((rows, columns))
    if "correlated" in traits:
        factors = random.integers(1, 9)
        X *= log_uniform(random, 0.03, 1)
        X += random.standard_normal((rows, factors)) @ random.normal(0, factors**-0.5, (factors, columns))
    if "heavy" in traits:
        X = np.exp(X) if random.random() < 0.5 else X / np.sqrt(random.chisquare(2.5, (rows, 1)) / 2.5)
    if "rare" in traits:
        levels = np.flatnonzero(random.random(columns) < 0.3)
        X[:, levels] = random.random((rows, len(levels))) < log_uniform(random, 1 / rows, 0.1, len(levels))
    return X


def sparse_table(random, rows, columns, traits):
    per_row = min(max(1, log_uniform(random, 0.002, 0.3) * columns), MOST_STORED_CELLS / rows)
    row = np.repeat(np.arange(rows), random.poisson(per_row, rows))
    # As with words, a few columns are common and most are rare.
    column = (columns * random.random(len(row)) ** (4 if "rare" in traits else 1)).astype(int)
    if "correlated" in traits:
        column = (column // 4 + random.integers(0, columns, 8)[row % 8]) % columns
    values = np.ones(len(row)) if random.random() < 0.5 else random.standard_normal(len(row))
    if "heavy" in traits:
        values *= random.lognormal(0, 1.5, len(row))
    return sparse.csr_array((values, (row.astype(np.int32), column.astype(np.int32))), (rows, columns))


def draw_labels(random, X, classes, signal, is_skewed):
    rows, columns = X.shape
    truth = random.standard_normal((columns, classes))
    truth[int(log_uniform(random, 1, columns + 1)) :] = 0
    scores = X @ truth
    scores -= scores.mean(axis=0)
    scores *= signal / (scores.std() or 1)
    scores += random.normal(0, 2 * is_skewed, classes)
    scores -= np.log(random.standard_exponential(scores.shape))
    y = scores.argmax(axis=1)
    # Every class needs a row, and taking one for it must not empty another.
    spare = np.setdiff1d(np.arange(rows), np.unique(y, return_index=True)[1])
    absent = np.setdiff1d(np.arange(classes), y)
    y[random.choice(spare, len(absent), replace=False)] = absent
    return y


def in_raw_units(random, X):
    columns = X.shape[1]
    units = log_uniform(random, 1e-3, 1e4, columns)
    if sparse.issparse(X):
        X.data *= units[X.indices]
    else:
        X += log_uniform(random, 0.1, 1e3, columns) * (random.random(columns) < 0.3)
        X *= units
    return X


def with_code(random, X, y, code):
    """A code for "missing" in one column, which only one class has."""
    rows = np.flatnonzero((y == random.choice(y)) & (random.random(len(y)) < random.uniform(0.05, 0.4)))
    column = random.integers(X.shape[1])
    if not sparse.issparse(X):
        X[rows, column] = code
        return X
    cells = rows.astype(np.int32), np.full(len(rows), column, np.int32)
    marks = sparse.csr_array((np.ones(len(rows)), cells), X.shape)
    return X - X.multiply(marks) + code * marks


def draw_weights(random, y):
    if random.random() < 0.5:
        return random.lognormal(0, 1, len(y)) * log_uniform(random, 0.1, 10)
    weights = random.integers(0, 5, len(y)).astype(float)
    weights[np.unique(y, return_index=True)[1]] = 1
    return weights


def draw(seed, budget=1e9):
    """One problem, whose rows times columns times classes are under `budget`."""
    random = np.random.default_rng(seed)
    rows, columns, classes = draw_shape(random, budget)
    odds = {"heavy": 0.3, "correlated": 0.4, "rare": 0.3, "units": 0.3, "skewed": 0.3, "weighted": 0.2}
    traits = [trait for trait, chance in odds.items() if random.random() < chance]
    C = np.inf if random.random() < 0.12 else float(f"{log_uniform(random, 1e-4, 1e6):.2g}")
    l1_ratio = 0 if np.isinf(C) else float(random.choice([0, 0, 1, round(random.uniform(0.05, 0.95), 2)]))
    fit_intercept = bool(random.random() < 0.85)
    dtype, signal = random.choice(["float32", "float64"]), log_uniform(random, 0.1, 10)
    layout = "CSR" if rows * columns > MOST_DENSE_CELLS else random.choice(["C", "F", "CSR"])

    X = (sparse_table if layout == "CSR" else dense_table)(random, rows, columns, traits)
    y = draw_labels(random, X, classes, signal, "skewed" in traits)
    if "units" in traits:
        X = in_raw_units(random, X)
    if random.random() < 0.2:
        code = random.choice(CODES)
        X = with_code(random, X, y, code)
        traits.append(f"code={code:.0f}")
    X = X.astype(dtype) if layout == "CSR" else np.asarray(X, dtype, order=layout)
    weights = draw_weights(random, y) if "weighted" in traits else None

    traits += [] if fit_intercept else ["no-intercept"]
    head = f"{rows}x{columns} K={classes} C={C:g} l1={l1_ratio:g} {layout} {dtype} signal={signal:.2g}"
    return Problem(X, y, weights, C, l1_ratio, fit_intercept, " ".join([head, *traits]))
