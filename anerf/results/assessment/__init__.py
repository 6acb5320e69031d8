"""How far to trust a trained model, from its own views. It serves every model, and sees no truth."""
