title: Two simulated tasks whose true error is known
seeds: 3

# Each seed trains on its own draw from 1,000 conditions.
datasets:
  toy:
    splits:
      random: &random {share: 0.5, train: 300}
      edge: {hold_out: x, at_least: 4.5, train: 300}
  hidden_input:
    splits:
      random: *random

methods: [crossfit, pair, ensemble, dropout]

figures: [leaderboard, fits, calibration, mean_error]
