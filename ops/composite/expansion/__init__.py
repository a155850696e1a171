"""p=2 at the speed of a matrix product, on [B, P, M] and [B, R, M] of static shape: see docs/numerics.md.

portable() runs it in float64, and Ascend in float32. ONNX has no loops, and so a product route of its own.
"""
