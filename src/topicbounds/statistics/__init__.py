"""Numbers computed from a factorization."""
