"""Gradient rules. MindSpore compiles them, so each takes a fixed number of arguments."""
