"""Searches over the factorizations of one matrix of word probabilities."""
