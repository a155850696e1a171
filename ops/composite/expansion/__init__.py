"""Euclidean distances by the expansion |a|^2 + |b|^2 - 2 a.b, at the speed of a matrix product.

The expansion cancels for near pairs, so those are redone by differences: see docs/numerics.md. Operands are
[B, P, M] and [B, R, M], in float64 under portable() and in float32 on Ascend. ONNX has no loops,
and so has its own version in onnx/expansion.py.
"""
