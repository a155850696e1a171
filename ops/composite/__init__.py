"""The operators as compositions of ordinary primitives, written once for Ascend, portable() and ONNX.

A builder takes a `Route` and frozen settings, and returns a function of tensors that a graph can compile.
Its docstring describes that function. Work done in the builder costs no compile time, so constants and
choices belong there. Constants are tensors, since a graph narrows a Python float to float32.
"""
