"""The tools for a model that writes kernels, served over MCP."""
