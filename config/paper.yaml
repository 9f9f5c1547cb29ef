title: Reproducing “Do You Understand Epistemic Uncertainty? Think Again!” (arXiv:2503.13317)
seeds: 5

methods:
  # The paper gives the first four settings, and mentions no early stopping or weight decay. It
  # does not give its batch size or its optimiser, or say which of its Algorithms 2 and 3 it used.
  pair:
    <<: &network
      hidden: [64, 64]
      activation: relu
      dropout: 0.05
      beta: 0.5
      early_stopping: false
      weight_decay: 0
      batch_size: 128
      learning_rate: 0.01
    no_answer: constant
  ensemble: {<<: *network, members: 5}
  dropout: {<<: *network}
  pair_printed: {<<: *network, method: pair, no_answer: constant, estimator: printed, samples: 1000}
  pair_couples: {<<: *network, no_answer: constant}
  pair_direct: {<<: *network}
  zigzag: {<<: *network, no_answer: constant}
  pair_dropped: {<<: *network, method: pair, no_answer: dropped}
  pair_flag: {<<: *network, method: pair, no_answer: flag}
  pair_slow: {<<: *network, method: pair, no_answer: constant, learning_rate: 0.001}
  ensemble_recalibrated: {<<: *network, method: ensemble, members: 5, recalibrate: 0.2}
  dropout_recalibrated: {<<: *network, method: dropout, recalibrate: 0.2}

# The paper gives epochs for the toy alone. The other data sets get the default 2,000 steps.
datasets:
  symmetric:
    conditions: 5000
    methods: [pair, ensemble, dropout, pair_couples, pair_direct, pair_dropped, pair_flag,
              ensemble_recalibrated, dropout_recalibrated]
    splits: &random {random: {share: 0.2}}
  symmetric_exact:
    source: symmetric
    conditions: 5000
    noise: 0
    methods: [pair, ensemble, dropout, zigzag]
    splits: *random

  toy:
    <<: &toy
      source: toy
      conditions: 1000
      beyond: 200
      training: {epochs: 500}
      methods: &rivals [pair, ensemble, dropout, pair_printed]
      splits: {beyond: {hold_out: x, outside: [-6, 6]}}
    methods: [pair, ensemble, dropout, pair_printed, pair_couples, pair_direct, zigzag,
              pair_dropped, pair_flag, pair_slow]
  toy_quiet: {<<: *toy, noise: 1}
  toy_loud: {<<: *toy, noise: 3}

  airfoil:
    <<: &airfoil
      simulator: airfoil  # for real recordings: files: [airfoil/conditions.csv]
      inputs: [alpha, speed]
      channels: {cl: 0, cd: 1}
      rate: 1000
      units: {alpha: °, speed: m/s, cl: –, cd: –}
      example: {alpha: 5, speed: 9.1}
      methods: *rivals
    instants: {count: 500}
    splits: {edge: {hold_out: speed, equals: 4.7}}
  # These two are not the paper's. Its dropout adds variance, which would hide the effect.
  airfoil_spaced: &two_instants
    <<: *airfoil
    instants: {count: 2}
    methods: [pair, ensemble, dropout]
    training: {dropout: 0.003, early_stopping: true, adaptive_epochs: false}
    splits: *random
  airfoil_close: {<<: *two_instants, instants: {count: 2, consecutive: true}}

  rotor:
    simulator: rotor  # for real recordings: files: [rotor/conditions.csv]
    inputs: [blades, rpm, angle]
    array: pressure
    channels: {bpf: {column: microphone}}
    rate: 10240
    harmonics: {fundamental: [blades, rpm], per: 60, count: 5, parts: 2, windows: 8}
    units: {angle: °}
    example: {blades: 3, rpm: 3000, angle: 0}
    methods: *rivals
    splits:
      edge: {hold_out: blades, equals: 2}
      between: {hold_out: blades, equals: 3}

  turbine:
    methods: *rivals
    splits:
      edge: {hold_out: tow_speed_nom, equals: 0.4}
      between: {hold_out: tow_speed_nom, equals: 0.8}
  barrel:
    methods: *rivals
    splits:
      edge: {hold_out: "n", equals: 12}
      between: {hold_out: "n", equals: 8}

experiments: [theorems, toy, estimators, airfoil, close_draws, rotor, real_data]

figures:
  fig2_symmetric:
  fig3_couples:
  fig4_noise_levels:
  fig5_airfoil:
  fig6_rotor:
  fig8_instants: [airfoil]
  fig9_spectrum: [rotor]
  operator:
  estimators:
  variants:
  close_draws:
  leaderboard:
  fits: [turbine, barrel]
  calibration: [symmetric, airfoil, barrel]
  variance_calibration: [symmetric, airfoil, barrel]
  strong_calibration: [symmetric, airfoil, barrel]
  mean_error: [symmetric, airfoil, barrel]
