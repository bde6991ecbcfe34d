"""Comparison of two surveys: registration, change detection, identifiers and the page."""
