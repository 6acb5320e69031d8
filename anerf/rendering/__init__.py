"""Image formation: from rays to off, on, depth and normal."""
