"""What kernels are written in: compiling, caching, threads, views of memory, and SIMD. It knows no model."""
