"""Gaussian process regression, in NumPy and float64.

- `kernel`: the Matérn covariance function.
- `marginal_likelihood`, `newton`: the objective of its hyperparameters, and its optimiser.
- `process`: the model of observations with known noise variances.
- `posterior`, `inducing`: its predictions, and their sparse approximation.
- `kriging`: stochastic kriging, which also learns the noise variance from repeats.
- `cross_validation`: out-of-fold predictions, for the method `crossfit`.
- `forecast`: the expected effect of doubling the number of measurements.

Equation numbers refer to Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""
