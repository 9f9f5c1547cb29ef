"""A user's own network: a small convolutional one, for signals."""

from torch import nn


def build_backbone(input_shape: tuple[int, ...]) -> nn.Module:
    """Return a module from (batch, channel, time) to (batch, feature)."""
    channel_count, _ = input_shape
    return nn.Sequential(
        nn.Conv1d(channel_count, 16, kernel_size=7, stride=2),
        nn.BatchNorm1d(16),
        nn.SiLU(),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
    )
