"""Corrects a capture's mistakes before any model is trained on it. It sees no truth."""
