"""Fixtures' builders and other code that several test modules share."""
