"""The projector's pattern, and how a surface returns it."""
