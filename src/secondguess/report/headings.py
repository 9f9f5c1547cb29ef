"""The heading and the style of every column that the report's tables display.

Keys are the column names of the CSV files.
"""

HEADINGS = {
    # Labels of rows
    "dataset": "Data set",
    "data": "Data",
    "target": "Target",
    "split": "Split",
    "case": "Case",
    "region": "Held out",
    "method": "Method",
    "model": "Model",
    # Leaderboard
    "rank": "Mean rank",
    "behind": "Median score behind the best",
    "cases": "Cases",
    "won": "Best in",
    "tied": "Tied for best in",
    "believable": "Calibrated in",
    "unfinished": "Failed or skipped in",
    "training_seconds": "Training (s)",
    # Ranks across data sets
    "splits": "Splits",
    "mean_rank": "Mean rank by score",
    "datasets": "Data sets",
    "friedman_p_value": "Friedman p",
    "not_separated_from": "Not told apart from",
    "rival": "Against",
    "wins": "Wins",
    "losses": "Losses",
    "p_value": "Wilcoxon p",
    "adjusted_p_value": "Holm-adjusted p",
    "separated": "Told apart",
    # Scores
    "gap": "Behind the best (95% interval)",
    "pair_nll": "Pair NLL",
    "nll": "NLL",
    "crps": "CRPS",
    "rmse": "RMSE",
    "coverage_90": "90% coverage",
    "epistemic_ratio": "Epistemic ratio",
    "aleatoric_ratio": "Aleatoric ratio",
    "verdict": "Verdict",
    "region_auroc": "AUROC",
    "region_coverage_90": "90% coverage in the region",
    # Calibration
    "quantile_error": "Quantile",
    "ence": "Variance (ENCE)",
    "strong_error": "Strong",
    "covariance_error": "Covariance",
    "sparsification_error": "Sparsification",
    "chebyshev_violations": "Chebyshev violations",
    "negative_share": "Negative covariances",
    "marginal_gap": "Marginal gap",
    # Published scores
    "published_nll": "Published NLL",
    "published_rmse": "Published RMSE",
    "matched": "NLL within 0.1, or better",
    # Known truth
    "true_ratio": "Predicted ÷ true error",
    "true_ratio_se": "Its standard error",
    "true_coverage_90": "90% coverage of the mean",
    "true_error": "True squared error",
    "relative_error": "Error ÷ the lowest",
    "honest": "Ratio within 0.8 to 1.25 in",
    "worst_log_ratio": "Worst |log ratio|",
    "least_coverage": "Lowest 90% coverage of the mean",
    "worst_relative_error": "Worst error ÷ the lowest",
    # Joint targets
    "joint_pair_nll": "Joint pair NLL",
    "diagonal_pair_nll": "Diagonal pair NLL",
    "energy_score": "Energy score",
    # Diagnoses of fits
    "medians": "Medians over fits",
    "warning": "Warning",
    # Tuning
    "trial": "Trial",
    "trials": "Trials",
    "failed_trials": "Failed",
    "settings": "Settings",
    "modal_settings": "Settings chosen most often",
    "inner_score": "Inner score",
    "chosen_in": "Chosen in",
    "error": "Failure",
    # Claims
    "source": "Source",
    "statement": "Claim",
    "measure": "Measure",
    "value": "Value",
    "interval": "95% interval",
    "accepted": "Accepted",
    # Experiments with held-out regions
    "r2_train": "R², training",
    "r2_test": "R², test",
    "r2_change": "R² change (%)",
    "error_train": "Epistemic variance, training",
    "error_test": "Epistemic variance, test",
    "error_change": "Variance change (%)",
    # Experiment `densities`
    "excess": "Excess NLL",
    "closed": "Gap closed",
    "below_90": "Lower tail",
    "above_90": "Upper tail",
    # Experiment `properness`
    "score": "Score",
    "truth": "Truth",
    "slope": "Slope",
    "curvature": "Least curvature",
    "better": "Better report",
    "gain": "By",
    "coverage_error": "Coverage error",
    # Experiment `compression`
    "network": "Network",
    "way": "Propagation",
    "codec": "Codec",
    "matters": "Matters",
    "bits": "Bits per value",
    "metadata": "Metadata",
    "plain_miss": "Error of plain decompression",
    "coverage": "Coverage",
    "scale": "Factor",
    "scaled_coverage": "Coverage, scaled",
    "relative_score": "Interval score",
    "miss": "Error of the mean",
    "own_miss": "Propagation error",
    "microseconds": "Microseconds",
    "speed_up": "Speed-up over 32 samples",
    "kilobytes": "Memory (kB)",
    "samples": "Samples",
}

# These are not proper scores of the whole prediction, and their headings end in a dagger.
DIAGNOSTIC_COLUMNS = {
    *("rmse", "coverage_90", "below_90", "above_90", "coverage_error", "region_coverage_90"),
    *("epistemic_ratio", "aleatoric_ratio", "true_ratio", "true_coverage_90", "region_auroc"),
    *("quantile_error", "ence", "strong_error", "covariance_error", "sparsification_error"),
    *("chebyshev_violations", "negative_share", "marginal_gap", "coverage", "scaled_coverage"),
}
# The page aligns text columns to the left, and wraps the lines of prose columns.
PROSE_COLUMNS = {"statement", "measure", "dataset", "case", "medians", "warning"}
PROSE_COLUMNS |= {"settings", "modal_settings", "error"}
TEXT_COLUMNS = {
    *PROSE_COLUMNS,
    *("method", "verdict", "source", "region", "score", "model", "network", "way", "codec"),
    *("splits", "rival", "not_separated_from"),
}
DURATION_COLUMNS = {"training_seconds", "microseconds"}  # two significant digits instead of three
PUBLISHED_COLUMNS = {"published_nll", "published_rmse"}  # two decimals, as in the publications


def get_heading(column: str) -> str:
    """Return the heading of `column`; raise `ValueError` if `HEADINGS` has none."""
    if column not in HEADINGS:
        raise ValueError(f"column {column!r} has no heading; add one to {__name__}.HEADINGS")
    return HEADINGS[column] + ("†" if column in DIAGNOSTIC_COLUMNS else "")
