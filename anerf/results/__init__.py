"""From a trained model to its mesh, its closed solid, its uncertainty and its verdict."""
