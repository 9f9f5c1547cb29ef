title: A convolutional network on simulated signals
seeds: 3

datasets:
  pulses: {conditions: 2000, splits: {random: {share: 0.5}}}

methods:
  pair: &convolutional {backbone: "signals_network.py:build_backbone"}
  pair_direct: *convolutional
  ensemble: *convolutional
  dropout: *convolutional
  flattened pair: {method: pair}
