"""`model=activenerf`: the paper's method, made fast. Start at `model.py`, then `losses.py`."""
