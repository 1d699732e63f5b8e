"""A model is a card and weights. Nothing here imports torch until a network is asked for."""
