"""Measurements of accuracy and speed. docs/results.md and docs/performance.md hold their figures."""
