"""Tables in any file format: their rows, their header, and their numbers or metadata."""
