"""Benchmarks: the comparison with peers (`python -m benchmarks`), asv suites and kernel timings."""
