"""Entrants' scores and the differences between them, and their tables and figure."""
