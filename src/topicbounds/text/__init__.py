"""From texts to counts."""
