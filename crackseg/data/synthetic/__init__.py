"""Procedural cracks, surfaces and distractors, drawn on training crops and their masks."""
