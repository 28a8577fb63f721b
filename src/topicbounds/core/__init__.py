"""The nouns that every part shares: corpora, models, errors, tasks and files."""
