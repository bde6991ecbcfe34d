"""Training on a weighted mix of datasets whose labels differ in quality."""
