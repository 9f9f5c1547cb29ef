title: Seventeen real experiments with repeated measurements
seeds: 1

# Each source gives its first target, and turbine both. The key `targets` selects others.
datasets:
  turbine:
    splits: {5-fold: &folds {folds: 5}, edge: {hold_out: tow_speed_nom, equals: 0.4}}
  barrel:
    splits: {5-fold: *folds, edge: {hold_out: "n", equals: 12}}
  concrete:
    splits: {5-fold: *folds, edge: {hold_out: w/b, at_most: 0.25}}
  heady_fertilizer:
    splits: {5-fold: *folds, edge: {hold_out: P, at_least: 280}}
  edwards_oats:
    splits: {5-fold: *folds, edge: {hold_out: year, at_least: 2003}}
  nelson_breakdown:
    splits: {5-fold: *folds, edge: {hold_out: x1, at_least: 48}}
  bactgrowth_plate:
    splits: {5-fold: *folds, edge: {hold_out: conc, at_least: 125}}
  hplc_peak:
    splits: {5-fold: *folds, edge: {hold_out: sample_loop, at_least: 0.068}}
  vowel_formants:  # all inputs are categorical, so there is no edge
    splits: {5-fold: *folds}
  spark_kmeans:
    splits: {5-fold: *folds, edge: {hold_out: instance_count, at_least: 12}}
  dqn_seeds:
    splits: {5-fold: *folds, edge: {hold_out: delay, at_least: 8}}
  battery_lifetime:
    splits: {5-fold: *folds, edge: {hold_out: Chg C-rate, at_least: 2.2}}
  antibody_cr6261:  # all inputs are binary, so there is no edge
    splits: {5-fold: *folds}
  contrast_sensitivity:
    splits: {5-fold: *folds, edge: {hold_out: luminance, at_least: 7000}}
  flaviolin_media:
    splits: {5-fold: *folds, edge: {hold_out: "Glucose[mM]", at_least: 100}}
  lac_induction:
    splits: {5-fold: *folds, edge: {hold_out: IPTG_uM, at_least: 1000}}
  turning_roughness:
    splits: {5-fold: *folds, edge: {hold_out: Vc, at_least: 380}}

methods:
  crossfit:
  gp:
  ensemble:
  pair:
  dropout:
  ngboost:
  deup:
  evidential:
  evidential published: {method: evidential, repeats: independent, penalty: 0.01, beta: 0}
  random_priors:
  swag:
  vbll:
  cqr:
  catboost:

figures: [overview, critical_difference, differences, cost]
