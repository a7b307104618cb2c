"""The sections of the report. Each is built from `RunResults` and their `Comparison`."""
