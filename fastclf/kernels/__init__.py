"""The only code that imports Numba: how kernels compile and run, their vocabulary, and the kernels."""
