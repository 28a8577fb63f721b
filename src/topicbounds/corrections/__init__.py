"""Estimates that survive short documents and other fits, and the verdicts that follow."""
