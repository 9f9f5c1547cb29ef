"""The settings that all network methods share."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from secondguess.core.problem import MethodSettings

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class NetworkSettings(MethodSettings):
    """The architecture, optimiser and device of a method's networks."""

    members: PositiveInt = 1
    """Networks per target, each with independent initial weights, batches and dropout masks."""
    hidden: Widths = (64, 64)
    """The width of each hidden layer."""
    activation: Literal["relu", "silu", "tanh"] = "silu"
    """The activation function of the hidden layers."""
    epochs: PositiveInt | None = None
    """Passes over the conditions. By default, enough for 2,000 steps and at least 20."""
    adaptive_epochs: bool = True
    """With `early_stopping` and no `epochs`, train in rounds, until the held-out loss stalls."""
    batch_size: PositiveInt = 64
    """Conditions per step, each with all its repeats."""
    learning_rate: PositiveFloat = 0.01
    """AdamW's peak learning rate, with a linear warm-up and a cosine decay to zero."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """AdamW's decoupled weight decay."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The fraction of hidden units dropped in training."""
    beta: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The exponent of β-NLL; 0 gives the unweighted negative log-likelihood."""
    early_stopping: bool = True
    """Hold out a fifth of the training groups, and keep the weights with the lowest loss there."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; `auto` uses a GPU if there is one and the fit is long enough to benefit."""
    cuda_graph: bool = False
    """On a GPU, replay blocks of steps as CUDA graphs. Untested on a GPU."""
    compile: bool = False
    """On a GPU, fuse each step into a few kernels. It needs a C compiler. Untested on a GPU."""

    @property
    def network_count(self) -> int:
        """The number of networks that train on each problem."""
        return self.members

    @property
    def is_adaptive(self) -> bool:
        """Whether the held-out loss decides the number of epochs."""
        return self.adaptive_epochs and self.early_stopping and self.epochs is None

    @field_validator("hidden", mode="before")
    @classmethod
    def _parse_widths(cls, raw_value: Any) -> Any:
        """Accept the command line's forms, such as `128` and `128,128`."""
        return str(raw_value).split(",") if isinstance(raw_value, int | str) else raw_value
