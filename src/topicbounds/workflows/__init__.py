"""A file for each job that the library and the command do."""
