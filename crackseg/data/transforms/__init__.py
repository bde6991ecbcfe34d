"""Cropping and augmentation of training samples."""
