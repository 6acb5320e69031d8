"""From a field or from depth maps to a surface."""
