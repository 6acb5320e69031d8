"""Grids of runs: what a study asks for, how its jobs run, and what they found."""
