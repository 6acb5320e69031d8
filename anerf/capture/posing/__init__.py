"""Poses for a capture that has none: from markers, from matched depth, or from both."""
