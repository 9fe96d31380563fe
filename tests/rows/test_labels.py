"""Codes agree with NumPy's, whether classes are found by subtraction or in a table."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastclf.rows.labels import encode_labels


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8", "f4", ">i8", "U1", "U3"])
@pytest.mark.parametrize("common", [[0, 1], [-1, 0, 1], [5, 6, 7], [1, 3]], ids=str)
@pytest.mark.parametrize("rare", [None, -2, 2, 8])
def test_codes_are_numpys(dtype, common, rare):
    labels = np.random.default_rng(0).choice(common, 70_001)
    if rare is not None:
        # A row that the first sample of the labels passes over.
        labels[66_001] = rare
    labels = labels.astype(dtype)
    for actual, expected in zip(encode_labels(labels), np.unique(labels, return_inverse=True), strict=True):
        assert_array_equal(actual, expected)
