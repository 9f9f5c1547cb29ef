"""Converting a prediction of a transformed target to the target's own units."""

import numpy as np

from secondguess.core.errors import NotApplicableError
from secondguess.densities import shapes
from secondguess.densities.kernels import Student
from secondguess.densities.transforms import NODE_COUNT, Transform
from secondguess.methods._prediction import Prediction


def back_transform_prediction(latent: Prediction, transform: Transform) -> Prediction:
    """Return the prediction of Y = `transform.inverse`(Z), given the prediction `latent` of Z.

    By the law of total variance over the error U of the latent mean, the epistemic variance is
    Var E[Y | U] and the aleatoric variance is E Var[Y | U]. A non-Gaussian shape describes only the
    sum of error and noise, so it sets the mean and the total variance, and the split is Gaussian.
    The method's further variances have no equivalent in the target's units, and are dropped.

    Raises:
        NotApplicableError: If the shape is Student's t.
    """
    latent_variance = latent.aleatoric + latent.epistemic
    mean, epistemic, aleatoric = transform.decompose_variance(
        latent.mean, latent.epistemic, latent.aleatoric
    )
    factor = np.ones(len(mean))
    if shape := shapes.from_variables(latent.shape_parameters):
        if isinstance(shape.kernel, Student):
            raise NotApplicableError(
                "`transform` does not apply to a Student's t density, whose back-transformed "
                "moments can be infinite; set transform=none, or choose another `density` or method"
            )
        rule = shape.affine(latent.mean, np.sqrt(latent_variance)).quadrature(NODE_COUNT)
        mean, variance = transform.compute_moments(*rule)
        np.divide(variance, aleatoric + epistemic, out=factor, where=aleatoric + epistemic > 0)

    extra_variances = {}
    support_variables = {
        "support_transform": np.full(len(mean), float(transform.code)),
        "latent_mean": latent.mean,
        "latent_var": latent_variance,
    }
    if (input_variance := latent.extra_variances.get("input_var")) is not None:
        support_variables["latent_input_var"] = input_variance
        extra_variances["input_var"] = transform.decompose_variance(
            latent.mean, input_variance, latent_variance
        ).between
    if (batch_variance := latent.extra_variances.get("batch_var")) is not None:
        shared_variance = transform.decompose_variance(
            latent.mean, latent.epistemic + batch_variance, latent.aleatoric - batch_variance
        ).between
        extra_variances["batch_var"] = factor * np.clip(shared_variance - epistemic, 0, aleatoric)
    return Prediction(
        mean,
        factor * aleatoric,
        factor * epistemic,
        extra_variances,
        latent.shape_parameters,
        support_variables,
    )
