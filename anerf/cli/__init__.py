"""The `anerf` command."""
