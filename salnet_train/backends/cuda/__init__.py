"""Triton kernels with the signatures of the reference operators, and CUDA graph capture.

The operators are in `norm` and `pairs`. Read `windows` first: that module describes the memory
layout. The operators require 64 channels, and do not check the channel count.

Triton is not installed on every platform, so neither this module nor `graphs` may import it.
"""
