"""The names of array types that every layer uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# np.float32 or np.float64: the dtype of arithmetic and of results.
Real: TypeAlias = type[np.floating[Any]]
