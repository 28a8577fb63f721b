"""Fitted models: our own files, other programs' files, and other libraries' objects."""
