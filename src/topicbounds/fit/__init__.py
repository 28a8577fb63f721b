"""Estimators of the topic model."""
