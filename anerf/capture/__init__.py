"""Captures: their type, readers, writer and checks."""
