"""The route to our own CPU kernels: how they are bound, launched and batched under vmap."""
