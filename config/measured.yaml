title: Three real experiments with repeated measurements
seeds: 5

datasets:
  turbine:
    splits:
      5-fold: {folds: 5}
      between: {hold_out: tow_speed_nom, equals: 0.8}
      edge: {hold_out: tow_speed_nom, equals: 0.4}
      detection: {share: 0.2, hold_out: tow_speed_nom, equals: 0.4}
  barrel:
    splits:
      5-fold: {folds: 5}
      between: {hold_out: "n", equals: 8}
      edge: {hold_out: "n", equals: 12}
      detection: {share: 0.2, hold_out: "n", equals: 12}
  concrete:
    methods: [crossfit, gp, pair, ensemble, dropout, dropout 0.03]  # hetGPy takes minutes a fold
    splits:
      5-fold: {folds: 5}
      between: {hold_out: w/b, at_least: 0.3, at_most: 0.35}
      edge: {hold_out: w/b, at_most: 0.25}
      detection: {share: 0.2, hold_out: w/b, at_most: 0.25}

methods:
  crossfit:
  gp:
  pair:
  ensemble:
  dropout:
  dropout 0.03: {method: dropout, dropout: 0.03}  # a rate that suits extrapolation better
  hetgpy:
