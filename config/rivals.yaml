title: The slowest baselines, on small data sets
seeds: 1

# hmc takes at most 200 training conditions.
datasets:
  franke: {conditions: 125}
  ishigami: {conditions: 190}
  hidden_input: {conditions: 200}
  heavy_tails: {conditions: 200, repeats: 3}
  heady_fertilizer:
  battery_lifetime:

methods:
  crossfit:
  gp:
  ensemble:
  pair:
  hmc:
  bart:
  hetgpy:
  random_priors 1: {method: random_priors, prior_scale: 1}  # suits extrapolation better
  sklearn process:
    method: sklearn
    estimator: sklearn.gaussian_process.GaussianProcessRegressor
    parameters:
      kernel:
        class: sklearn.gaussian_process.kernels.Sum
        k1:
          class: sklearn.gaussian_process.kernels.Product
          k1: {class: sklearn.gaussian_process.kernels.ConstantKernel}
          k2: {class: sklearn.gaussian_process.kernels.Matern, nu: 2.5}
        k2: {class: sklearn.gaussian_process.kernels.WhiteKernel}

figures: [overview, differences, cost, calibration]
