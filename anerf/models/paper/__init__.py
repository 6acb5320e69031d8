"""`model=paper`: ActiveNeRF as published. Start at `model.py`; `config.py` has its losses and schedule."""
