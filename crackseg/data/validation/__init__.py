"""Validation of labeled images, shared by `crackseg check` and every datamodule."""
