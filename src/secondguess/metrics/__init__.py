"""Scores of predictions against observations, and the statistics that compare methods by them.

No module here depends on which method made a prediction. From the smallest unit to the largest:

pointwise           formulas for one measurement or one condition
run                 `Run`: one model's predictions of one target, with the measurements
definitions         every metric of a run; computed with `curves` and `fraction_interval`
terms               metrics as means over conditions, by which methods are paired
scoring             applies the metrics to labelled predictions
aggregation         scores all methods of a study, with paired differences from `comparison`
joint               scores of all targets together, with the formulas of `multivariate`
pooling             one method's calibration on one case, pooled over seeds
ranking             ties, ranks and the leaderboard
standings           the best method and its ties, on any one metric
rank_tests          significance tests of the methods' ranks over data sets
decomposition       a case's aleatoric and epistemic variance; `dependence` tests its assumption

`properness` checks whether a scoring rule is proper on one of `families`.
"""
