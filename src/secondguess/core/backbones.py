"""The setting that names a user's network, for code that must not import torch."""

BACKBONE_KEY = "backbone"
BACKBONE_METHODS = ("pair", "pair_direct", "pair_couples", "ensemble", "dropout")
