"""Readers of files: text, YAML and tables, and the problems and solutions of other benchmarks.

A benchmark's reader writes an ordinary problem, and makes an ordinary submission of a solution. It runs none of their
code. What the written sources need when they run is in `runtime`, the only part that imports torch.
"""
