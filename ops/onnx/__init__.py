"""The route into an ONNX file, where every size is read when the file runs.

MindSpore compiles an export for the example's shapes, and writes those into any Reshape, Range or Slice.
"""
