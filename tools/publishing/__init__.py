"""Publishes runs to experiments/results, and generates the docs that depend on them."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
