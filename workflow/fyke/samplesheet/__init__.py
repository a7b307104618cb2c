"""Parses, validates and drafts the sample sheet, which describes libraries, PCRs and samples."""
