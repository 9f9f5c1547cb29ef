seeds: 3
datasets:
  bursts:
    files: [bursts.nc]
    inputs: [signal]
    targets: [wear]
    simulated: true
    splits: {random: {share: 0.3}}
    training: {epochs: 100}
methods:
  pair: {backbone: "network.py:build_backbone"}
  ensemble: {backbone: "network.py:build_backbone", members: 3}
  flattened pair: {method: pair}
metrics: [pair_nll, rmse]
