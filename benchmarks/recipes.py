"""Rows and integer labels on which a logistic fit is hard. Tests use them too, so only NumPy is imported."""

import numpy as np

GENE_FACTORS = 20
GENES_THAT_MATTER = 30


def genes(rows: int, columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two classes and far more columns than rows. The columns share a few factors, and few of them matter."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(rows, GENE_FACTORS))
    loadings = rng.normal(size=(GENE_FACTORS, columns))
    X = factors @ loadings * 0.2 + rng.normal(size=(rows, columns))
    coef = np.zeros(columns)
    coef[:GENES_THAT_MATTER] = rng.normal(size=GENES_THAT_MATTER)[:columns]
    return X, (X @ coef + rng.logistic(size=rows) > 0).astype(int)


def probe(rows: int, columns: int, classes: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """float32 embeddings with a decaying spectrum, in many classes that are nearly separable."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    rotation = np.linalg.qr(rng.normal(size=(columns, columns))).Q.astype(np.float32)
    means = (rng.normal(size=(classes, columns)) * 0.3).astype(np.float32)
    white = means[y] + rng.standard_normal((rows, columns), np.float32)
    decay = np.sqrt(np.arange(1, columns + 1, dtype=np.float32))
    return (white / decay + 0.1) @ rotation, y
