"""The operators from ordinary primitives, written once for Ascend, portable() and ONNX.

A builder takes a `Route` and frozen settings, and returns a function of tensors that a graph can compile.
Constants are tensors, since a graph narrows a Python float to float32.
"""
