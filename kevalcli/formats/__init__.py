"""Readers of files: text, YAML and tables."""
