"""The range of a statistic over the models with the same word probabilities."""
