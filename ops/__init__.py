"""The operators: their declarations, and the routes that run them."""
