"""The route to CANN's kernels."""
