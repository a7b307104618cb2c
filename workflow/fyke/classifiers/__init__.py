"""The classification methods, their common interface, and the model format."""
