"""Checks of arguments, and shape and type inference. Twins in C++ see the shapes known only at run time.

An operator's function here returns the settings that its builders take, and a description of its output.
"""
