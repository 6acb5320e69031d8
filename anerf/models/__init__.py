"""Each model whole: its fields, shading, losses and schedule."""
