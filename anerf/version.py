"""The release, as pyproject.toml and every metrics.json record it."""

__version__ = "0.5.0"
