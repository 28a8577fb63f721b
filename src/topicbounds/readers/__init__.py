"""Users' files and other libraries' fits."""
