"""Plots, tables and the page for a referee."""
