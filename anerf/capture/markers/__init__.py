"""Poses from square markers: find them, fit their edges, chain the views together, and adjust it all."""
