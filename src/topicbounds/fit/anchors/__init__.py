"""Anchor-Bayes: topics from word co-occurrence, if each topic has a word of its own."""
