"""p=2 at the speed of a matrix product, from ordinary primitives: see docs/numerics.md.

It works on [B, P, M] and [B, R, M] of static shape. Each builder takes a module of `steps`, which spells the
operations that differ between devices: ops/portable/steps.py in float64, or ops/ascend/steps.py in float32.
"""
