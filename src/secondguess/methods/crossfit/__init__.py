"""Stacked networks, a Gaussian process and trees, with both variances learnt out of fold.

Unlike an ensemble's spread, out-of-fold residuals reveal an error that all members have in common.
Unlike training residuals, they do not vanish when a small data set is memorised.

A model has four parts, which `training` fits in this order:

1. The mean μ. After `feature_selection`, networks and a Gaussian process (`base_learners`) and
   trees (`forests`) each predict every training condition without its group. `stacking` weights
   them by those out-of-fold errors. The residuals of μ are the data of all later steps.
2. The variances. Each is a non-negative linear combination (`variance_components`) of the learners'
   own variances, and of regressions on the inputs and μ (`variance_networks`, `forests`). The
   average epistemic variance is estimated separately (`epistemic_scale`).
3. `extrapolation`: an epistemic term that is zero near the training inputs, and grows beyond their
   range as fast as the error does on held-out edges.
4. `residual_shape`: a Gaussian mixture for the standardised residuals, if BIC prefers one.

`predict` evaluates them at new inputs, averaging the learners of all folds. Everything is in the
standardised units of a `Problem`, whose scales `model.scale_selection` has chosen.
"""

from pydantic import Field

from secondguess.core.arrays import Floats, Weights
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.loss_curve import NETWORKS_SHARE
from secondguess.core.outliers.isolation import apply_isolated_conditions, has_isolated_conditions
from secondguess.core.problem import FOLD_COUNT
from secondguess.core.repeats import MIN_REPEATS
from secondguess.core.serialization import CrossfitKey, get_substate
from secondguess.core.target_settings import BoundsSetting, TransformSetting
from secondguess.gp.kriging import StochasticKriging
from secondguess.methods.crossfit import forests
from secondguess.methods.crossfit.base_learners import MeanVariance, predict_networks
from secondguess.methods.crossfit.extrapolation import ExtrapolationVariance
from secondguess.methods.crossfit.residual_shape import predict_shape
from secondguess.methods.crossfit.stacking import StackingWeights
from secondguess.methods.crossfit.training import fit as fit
from secondguess.methods.crossfit.variance_components import VarianceComponents
from secondguess.methods.crossfit.variance_networks import predict_variance_networks
from secondguess.nn.settings import NetworkSettings

ROBUST = True
TOO_FEW_REPEATS_WARNING = (
    f"fewer than {MIN_REPEATS} measurements are repeats, so the split into aleatoric and epistemic "
    "variance cannot be known. The total variance is reported as epistemic, and the aleatoric "
    "variance (measurement noise) as zero"
)


class Settings(NetworkSettings):
    members: int = Field(4, ge=1)
    """Networks for each of the five folds."""
    learning_rate: float = Field(0.03, gt=0)
    early_stopping: bool = True
    """Keep the stage of training that is best out of fold, instead of the last."""
    bounds: BoundsSetting = "auto"
    transform: TransformSetting = "auto"
    learn_input_scales: bool = True
    """Use a logarithmic scale for inputs that span decades, where that fits better."""
    batch_offsets: bool = True

    @property
    def network_count(self) -> int:
        return FOLD_COUNT * self.members


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean, both variances and any shape variables at each row of `x`."""
    state = {key: get_substate(weights, key) for key in CrossfitKey}
    features = x[:, weights[CrossfitKey.FEATURES]]

    kriging = StochasticKriging.from_weights(state[CrossfitKey.GAUSSIAN_PROCESS])
    networks = predict_networks(weights, features, settings)
    gp = MeanVariance(*kriging.mean_process.predict(features))
    mean, local_factor = _stack_means(weights, features, networks, gp.mean)

    components = VarianceComponents.from_predictions(
        networks,
        gp,
        local_factor,
        kriging.predict_noise_variance(features),
        predict_variance_networks(state[CrossfitKey.VARIANCE_NETWORKS], features, mean),
        forests.predict_variance(state[CrossfitKey.VARIANCE_FOREST], features, mean),
    )
    aleatoric, epistemic = components.compute_variances(
        weights[CrossfitKey.ALEATORIC_COEFFICIENTS], weights[CrossfitKey.EPISTEMIC_COEFFICIENTS]
    )
    aleatoric = aleatoric.clip(max=weights[CrossfitKey.MAX_ALEATORIC])
    extrapolation = ExtrapolationVariance.from_weights(state[CrossfitKey.EXTRAPOLATION])
    extra_variance = extrapolation.predict(features, networks, gp)

    shape = predict_shape(state[CrossfitKey.RESIDUAL_SHAPE], aleatoric, epistemic, extra_variance)
    moments = apply_isolated_conditions(weights, x, mean, aleatoric, epistemic + extra_variance)
    return moments | shape


def predict_mean(weights: Weights, x: Floats, settings: Settings) -> Floats:
    """Return the `mean` of `predict`, without the cost of the variances where that is possible."""
    if has_isolated_conditions(weights):
        return predict(weights, x, settings)["mean"]
    features = x[:, weights[CrossfitKey.FEATURES]]
    kriging = StochasticKriging.from_weights(get_substate(weights, CrossfitKey.GAUSSIAN_PROCESS))
    networks = predict_networks(weights, features, settings)
    return _stack_means(weights, features, networks, kriging.mean_process.predict_mean(features))[0]


def error_covariance(weights: Weights, x: Floats) -> Floats:
    """Return the Gaussian process's (row, row) posterior covariance at the rows of `x`."""
    kriging = StochasticKriging.from_weights(get_substate(weights, CrossfitKey.GAUSSIAN_PROCESS))
    return kriging.mean_process.predict_covariance(x[:, weights[CrossfitKey.FEATURES]])


def diagnose(weights: Weights) -> Diagnosis:
    """Return statistics of a fit, with a warning if it could not separate the variances.

    `networks_share` and `trees_share` are stacking weights, and `feature_count` counts the selected
    features. `error_over_pull` is the average epistemic variance divided by the shift-residual
    covariance.
    """
    tree_weight = forests.get_stacking_weight(get_substate(weights, CrossfitKey.MEAN_FOREST))
    network_weight = StackingWeights.from_array(weights[CrossfitKey.STACKING]).network_weight
    figures = {
        NETWORKS_SHARE: (1 - tree_weight) * float(network_weight),
        "trees_share": tree_weight,
        "feature_count": float(len(weights[CrossfitKey.FEATURES])),
        "error_over_pull": weights[CrossfitKey.SCALE_RATIO].item(),
    }
    has_aleatoric_model = weights[CrossfitKey.ALEATORIC_COEFFICIENTS].any()
    return Diagnosis(figures, "" if has_aleatoric_model else TOO_FEW_REPEATS_WARNING)


def _stack_means(
    weights: Weights, features: Floats, networks: MeanVariance, gp_mean: Floats
) -> tuple[Floats, Floats]:
    """Return the three learners' stacked mean, and the local factor of the networks' weight."""
    stacking = StackingWeights.from_array(weights[CrossfitKey.STACKING])
    local_factor = stacking.compute_local_factor(networks)
    smooth_mean = stacking.combine_values(networks.mean, gp_mean, local_factor)
    forest_weights = get_substate(weights, CrossfitKey.MEAN_FOREST)
    return forests.predict_mean(forest_weights, features, smooth_mean), local_factor
