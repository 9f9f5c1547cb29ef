"""Non-Gaussian predictive distributions in NumPy, for scores, figures and intervals.

- `mixture`: `Mixture`, the type of every predictive distribution.
- `kernels`: the normal, Student's t and squared Hermite families of its components.
- `hermite`: the Hermite function basis.
- `shapes`: conversion between a `Mixture` and the variables of a prediction.
- `support`: the bounds of a target, and the distribution that is censored at them.
- `transforms`: the transforms of a target, such as the logarithm.
"""
