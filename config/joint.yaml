title: Covariances between targets
seeds: 5

methods:
  pair:
  joint pair: {method: pair, joint: true}
  ensemble:
  joint ensemble: {method: ensemble, joint: true}

datasets:
  correlated_targets: {conditions: 2000, splits: {random: {share: 0.5}}}
  turbine: {splits: &folds {3-fold: {folds: 3}}}
  rotor:  # as in paper.yaml
    simulator: rotor
    inputs: [blades, rpm, angle]
    array: pressure
    channels: {bpf: {column: microphone}}
    rate: 10240
    harmonics: {fundamental: [blades, rpm], per: 60, count: 5, parts: 2, windows: 8}
    units: {angle: °}
    example: {blades: 3, rpm: 3000, angle: 0}
    splits: {random: {share: 0.3}}
  vowel_formants: {targets: [f0, f1, f2, f3], splits: *folds}

figures: [correlations, leaderboard, loss_curves]
