"""`model=neus`: the surface model's parts, volume rendered as in NeuS (Wang et al., 2021)."""
