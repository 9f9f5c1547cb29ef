title: The baselines on the published UCI splits
seeds: 20

datasets:
  concrete: {source: uci, name: concrete, splits: &20 {published: {published: 20}}}
  energy: {source: uci, name: energy, splits: *20}
  kin8nm: {source: uci, name: kin8nm, splits: *20, training: &long {epochs: 100}}
  naval: {source: uci, name: naval, splits: *20, training: *long}
  power: {source: uci, name: power, splits: *20, training: *long}
  protein:
    source: uci
    name: protein
    splits: {published: {published: 5}}
    training: {hidden: [100], epochs: 40}
  wine: {source: uci, name: wine, splits: *20}
  yacht: {source: uci, name: yacht, splits: *20}

# The papers' networks: one hidden layer of 50 rectifiers, or 100 for protein.
methods:
  ensemble: {hidden: [50], activation: relu, epochs: 400, learning_rate: 0.01}
  dropout: {hidden: [50], activation: relu, epochs: 400, learning_rate: 0.01}

figures: [differences, cost, calibration]
