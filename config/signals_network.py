"""The backbone of the study `signals`."""

from torch import nn


def build_backbone(input_shape: tuple[int, ...]) -> nn.Module:
    """Return a convolutional network from (batch, channel, time) to (batch, 16)."""
    return nn.Sequential(
        nn.Conv1d(input_shape[0], 8, kernel_size=7, stride=2),
        nn.BatchNorm1d(8),
        nn.SiLU(),
        nn.Conv1d(8, 16, kernel_size=5),
        nn.SiLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
    )
