"""`model=surface`: a signed distance, traced to one point a ray. Start at `model.py`, then `losses.py`."""
