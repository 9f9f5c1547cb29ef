"""Deep ensemble (Lakshminarayanan et al. 2017): epistemic variance is that between members."""

from collections.abc import Sequence

from pydantic import Field

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.joint import JointSettings
from secondguess.core.problem import Problem
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.backbone_stack import train_with_backbone
from secondguess.nn.inference import get_mean_networks, predict_mixture
from secondguess.nn.joint import (
    compute_joint_loss,
    count_outputs,
    count_targets,
    predict_joint_mixture,
    train_joint_networks,
)
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE, Objective

predict = predict_mixture
predict_joint = predict_joint_mixture
mean_networks = get_mean_networks


class Settings(JointSettings, BackboneSettings):
    members: int = Field(5, ge=1)
    learning_rate: float = Field(0.03, gt=0)


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train `settings.members` independent Gaussian networks on each of `problems`."""
    if settings.joint:
        output_count = count_outputs(count_targets(problems))
        objective = Objective(compute_joint_loss, output_count=output_count)
        return train_joint_networks(problems, objective, settings, checkpoints)
    return train_with_backbone(problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints)
