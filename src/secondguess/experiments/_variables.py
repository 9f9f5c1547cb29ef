"""The long name and the units of each variable that only experiments store."""

from secondguess.core.variables import NATS, TARGET, TARGET_SQUARED, DataUnit, Description
from secondguess.metrics.scoring import METRIC_VALUES

DENSITY, OPERATOR = DataUnit("target", -1), DataUnit("target", -2)
CLAIM_UNIT = "unit of the measure"

DESCRIPTIONS = METRIC_VALUES.variables | {
    "method": Description("Method"),
    # Claims
    "source": Description("Source of the claim"),
    "statement": Description("Claim"),
    "measure": Description("Quantity that tests the claim"),
    "value": Description("Value of the measure", CLAIM_UNIT),
    "low": Description("Lower 95% bound of the value", CLAIM_UNIT),
    "high": Description("Upper 95% bound of the value", CLAIM_UNIT),
    "accepted_low": Description("Lowest accepted value", CLAIM_UNIT),
    "accepted_high": Description("Highest accepted value", CLAIM_UNIT),
    "verdict": Description("Verdict"),
    # The paper's tables and figures
    "region": Description("Held-out region"),
    "published": Description("Whether the row is quoted from the paper"),
    "r2_train": Description("Coefficient of determination in training"),
    "r2_test": Description("Coefficient of determination in the test"),
    "r2_change": Description("Change in the coefficient of determination", "%"),
    "error_train": Description("Epistemic ÷ target variance in training", "%"),
    "error_test": Description("Epistemic ÷ target variance in the test", "%"),
    "error_change": Description("Change in the epistemic variance", "%"),
    "along": Description("Swept input", DataUnit("input")),
    "measured_at": Description("Swept input of the measurement", DataUnit("input")),
    "measured": Description("Measured value", TARGET),
    "gamma": Description("Noise level γ"),
    "sign": Description("Sign of the hidden input"),
    "true_sd": Description("True standard deviation", TARGET),
    "learnt": Description("Learnt covariance operator", OPERATOR),
    "exact": Description("Exact covariance operator", OPERATOR),
    "y1": Description("First repeat", TARGET),
    "y2": Description("Second repeat", TARGET),
    "draws": Description("Spacing of the two instants"),
    # estimators
    "estimator": Description("Estimator of the covariance"),
    "passes": Description("Number of second passes"),
    "microseconds": Description("Time for one prediction", "us"),
    "error": Description("Root mean square error of the covariance", TARGET_SQUARED),
    "signal": Description("Root mean square of the covariance", TARGET_SQUARED),
    # densities
    "excess": Description("Negative log-likelihood minus the true density's", NATS),
    "closed": Description("Closed fraction of the Gaussian's excess"),
    "predicted": Description("Predicted density", DENSITY),
    "true": Description("True density", DENSITY),
    # properness
    "score": Description("Scoring rule"),
    "truth": Description("Parameters of the true distribution"),
    "slope": Description("Slope of the expected score at the truth"),
    "curvature": Description("Least curvature of the expected score at the truth"),
    "better": Description("Parameters that score better than the truth"),
    "gain": Description("Gain in the expected score", "unit of the score"),
    "expected": Description("Expected score", "unit of the score"),
    "report": Description("Reported probability"),
    "model": Description("Model"),
    "coverage_error": Description("Distance of the coverage from 0.9"),
    # passive
    "depth": Description("Number of hidden layers"),
    "width": Description("Number of units in a hidden layer"),
    "loss_db": Description("Loss of the passive network", "dB"),
    "propagated": Description("Propagated noise ÷ the target's σ"),
    "sampled": Description("Sampled noise ÷ the target's σ"),
    "noisy_rmse": Description("RMSE with noise ÷ the target's σ"),
    # compression
    "codec": Description("Codec and rate"),
    "kind": Description("Codec"),
    "network": Description("Network"),
    "way": Description("Propagation method"),
    "bits": Description("Stored size of one value", "bit"),
    "metadata": Description("Size of the metadata ÷ that of the float32 field"),
    "samples": Description("Number of samples"),
    "scale": Description("Calibration factor of the intervals"),
    "coverage": Description("Coverage of 90% intervals"),
    "scaled_coverage": Description("Coverage of the scaled 90% intervals"),
    "unscaled_score": Description("Interval score ÷ the output's σ"),
    "relative_score": Description("Interval score ÷ that of sampling"),
    "miss": Description("Error of the mean ÷ the output's σ"),
    "own_miss": Description("Propagation error ÷ the output's σ"),
    "plain_miss": Description("Error of plain decompression ÷ the output's σ"),
    "speed_up": Description("Speed ÷ that of sampling"),
    "kilobytes": Description("Peak memory", "kB"),
    "matters": Description("Whether the compression error is relevant"),
}
STORE_DESCRIPTIONS = {  # by store name, for variable names that mean something else there
    "shares": {
        "aleatoric": Description("Aleatoric ÷ signal variance"),
        "epistemic": Description("Epistemic ÷ signal variance"),
    },
    "curves": {"y": Description("Value of the target", TARGET)},
    "networks": {"rmse": Description("RMSE without noise ÷ the target's σ")},
    "runs": {"score": Description("Interval score after scaling ÷ the output's σ")},
}


def collect_descriptions(store_name: str) -> dict[str, Description]:
    """Return the descriptions for the store `store_name`. `<name>_sd` follows `<name>`."""
    spreads = {
        f"{name}_sd": Description(f"{long_name}: standard deviation over runs", units)
        for name, (long_name, units) in DESCRIPTIONS.items()
    }
    return spreads | DESCRIPTIONS | STORE_DESCRIPTIONS.get(store_name, {})
