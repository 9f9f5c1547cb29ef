"""Propagation of input errors through trained networks, in NumPy.

The inputs `x` are (feature, row). Their error is `factor @ ξ`, where `factor` is (feature,
component) and ξ is standard normal, so its covariance is `factor @ factor.T`. Every propagation
function returns the `Moments` of a `MeanNetwork`'s output under that error.

- `correlated`: statistical linearisation, which keeps the correlations between units.
- `tuples`: the published moment tuples, which treat units as independent.
- `references`: the baselines, Monte Carlo sampling and no propagation.
- `passive`: a network rescaled to need no amplification, and the effect of detector noise on it.
"""
