"""How a problem is loaded and a model is constructed and called. The judge and its runners share it, and so agree."""
