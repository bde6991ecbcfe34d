# The dependencies are listed once, in pyproject.toml.
name: crackseg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .[dev]
