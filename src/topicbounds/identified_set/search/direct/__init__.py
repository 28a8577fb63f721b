"""The direct search: a log-barrier interior-point method over the mixing matrix."""
