"""The same judges and builds on a Ray cluster. Only this package imports Ray, which is optional."""
