title: Tasks whose true error is known
seeds: 10

# Each seed trains on its own draw from a large pool, so that no result depends on a single sample.
datasets:
  franke:
    conditions: 6000
    splits:
      30 conditions: {share: 0.2, train: 30}
      100 conditions: &100 {share: 0.2, train: 100}
      300 conditions: &300 {share: 0.2, train: 300}
  franke quiet: {source: franke, conditions: 6000, noise: 0.0125, splits: {100 conditions: *100}}
  franke noisy: {source: franke, conditions: 6000, noise: 0.2, splits: {100 conditions: *100}}
  borehole: {conditions: 6000, splits: {150 conditions: &150 {share: 0.2, train: 150}}}
  ishigami: {conditions: 6000, splits: {150 conditions: *150}}
  robot_arm: {conditions: 6000, splits: {300 conditions: *300}}
  shock: {conditions: 6000, splits: {300 conditions: *300}}
  hidden_input: {conditions: 6000, splits: {200 conditions: &200 {share: 0.2, train: 200}}}
  heavy_tails: {conditions: 6000, repeats: 3, splits: {200 conditions: *200}}
  branin: {conditions: 6000, splits: {100 conditions: *100}}
  wave:
    conditions: 6000
    splits:
      gap: {share: 0.2, train: 150, hold_out: x, at_least: -1.5, at_most: 1.5}
      beyond: {share: 0.3, train: 150, hold_out: x, outside: [-4, 4]}
  pendulum full: &pendulum {source: pendulum, conditions: 6000, splits: {200 conditions: *200}}
  pendulum partial: {<<: *pendulum, state: partial}
  pendulum none: {<<: *pendulum, state: none}
  pendulum restarted: {<<: *pendulum, state: partial, restarted: true}

methods:
  crossfit:
  gp:
  ensemble:
  dropout:
  pair:
  laplace:
  hetgpy:
  ngboost:
  deup:
  evidential:
  evidential published: {method: evidential, repeats: independent, penalty: 0.01, beta: 0}
  random_priors:
  swag:
  vbll:
  cqr:
  catboost:

figures:
  honesty:
  responses:
  hidden_state:
  detection:
  differences:
  cost:
  fits: [hidden_input, heavy_tails, wave]
  mean_error: [franke, shock, pendulum partial]
  sparsification: [shock, branin, pendulum partial]
