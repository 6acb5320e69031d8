"""Run folders, checkpoints and logging."""
