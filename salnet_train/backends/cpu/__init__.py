"""Numba kernels with the signatures of the operators in `backends.reference`.

The operators are in `convolution`, `norm`, `stem` and `pairs`. Read `vectors` first: that module
defines the type that every kernel computes with.

Feature maps are contiguous and channels-last, with the shape (batch, height, width, 64) and the
dtype float32 or bfloat16. The kernels check neither bounds nor dtypes, so the caller must use
the reference operators for any other channel count or dtype.

Numba invalidates a cached kernel only when that kernel's file changes. After editing a function
that another file calls, delete this directory's `__pycache__`.
"""
