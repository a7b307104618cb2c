"""Errors, settings, files, arrays and compilation: what every other package builds on."""
