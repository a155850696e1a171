"""What all operators share: checking a call, choosing its route, and caching the answer."""
