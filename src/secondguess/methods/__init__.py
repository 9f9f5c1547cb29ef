"""The uncertainty methods: one module for each, whose name is the method's name.

A method's module, built in or a plugin, defines three names:

    Settings                          a subclass of `MethodSettings`
    fit(problems, settings)           a list with a dict of arrays, the weights, for each `Problem`
    predict(weights, x, settings)     a dict of `mean`, `aleatoric` and `epistemic`, each (row,)

These names are optional:

    predict_mean(weights, x, settings)         only the mean, at a lower cost, for `input_sd`
    diagnose(weights)                          a `Diagnosis`: statistics of a fit, and a warning
    error_covariance(weights, x)               the covariance of the mean's errors, for `suggest`
    mean_networks(weights, settings)           the networks of the mean, for `input_sd`
    joint_density(weights, row, y, settings)   p(y₁, y₂) on a grid, for `covariance_operator`
    predict_joint(weights, x, settings)        all targets with covariances; see `core.joint`
    SEPARATES = False                          all variance is predicted as epistemic
    QUANTILES = True                           `predict` gives `mean` and `quantile_0.05` etc. only
    DETERMINISTIC = True                       the seed does not affect a fit to small data
    ROBUST = True                              `fit` gets no gross errors (`core.outliers`)

`_base.Method` specifies each name in full, and `_prediction.Prediction` the further arrays that
`predict` may return. The rest of the package uses a method through `_base.load_method`.
"""
