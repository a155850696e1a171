"""p=2 at the speed of a matrix product, on [B, P, M] and [B, R, M] of static shape: see docs/numerics.md.

Beyond every route's verbs, it needs those in the second half of portable/verbs.py, which works in float64,
and of ascend/verbs.py, in float32. ONNX has no loops, and so a product route of its own.
"""
