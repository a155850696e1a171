"""One file for each operator, and a folder for each route that runs them: cpu, ascend, portable and onnx.

The last three routes share the algorithms in `composite`. `dispatch` checks a call and chooses its route.
`framework` holds everything that depends on MindSpore's internals.
"""
