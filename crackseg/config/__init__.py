"""The resolver of experiment files: YAML, `extends` and budgets."""
