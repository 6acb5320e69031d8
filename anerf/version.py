"""The release, as pyproject.toml and every metrics.json record it."""

__version__ = "0.4.0"
