"""The reward service: the engine behind HTTP."""
