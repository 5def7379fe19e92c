"""Processes and what passes between them: the fork server, the wire, messages, tensor layout and handles."""
