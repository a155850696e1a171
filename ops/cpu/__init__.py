"""The route to our own kernels: how they are bound, launched and mapped."""
