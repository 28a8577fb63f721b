"""What a run found, and what that does and does not show."""
