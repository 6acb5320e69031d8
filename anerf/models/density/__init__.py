"""The paper's density field: `model=paper` as published, and `model=activenerf` made fast."""
