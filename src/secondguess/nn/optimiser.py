"""AdamW with a linear warm-up and a cosine decay. It is elementwise, so members are independent."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.optim.adamw import adamw

WARM_UP_FRACTION = 0.1  # of all steps

RateSchedule = Callable[[int, int], float]
"""A function from a zero-based step and the step count to a fraction of the peak rate."""


class Optimiser:
    """AdamW on `parameters`, which it updates in place.

    It calls torch's functional form, because `torch.optim.AdamW` imports the compiler, which takes
    a second. With `is_compiled`, the update is fused into a kernel that uses more of the GPU.
    """

    def __init__(
        self, parameters: dict[str, Tensor], weight_decay: float, is_compiled: bool = False
    ) -> None:
        self.parameters = [values.requires_grad_() for values in parameters.values()]
        self.first_moments = [torch.zeros_like(values) for values in self.parameters]
        self.second_moments = [torch.zeros_like(values) for values in self.parameters]
        self.step_counts = [values.new_zeros(()) for values in self.parameters]
        self.weight_decay = weight_decay
        self.apply_update: Callable[..., None] = partial(adamw, fused=True)
        if is_compiled:
            self.apply_update = partial(torch.compile(adamw, dynamic=False), foreach=True)

    def get_state(self) -> list[Tensor]:
        """Return the tensors that `step` mutates, for checkpointing."""
        return [*self.parameters, *self.first_moments, *self.second_moments, *self.step_counts]

    def step(self, loss: Tensor, learning_rate: Tensor) -> None:
        """Differentiate the scalar `loss`, and update the parameters once at `learning_rate`."""
        gradients = list(torch.autograd.grad(loss, self.parameters))
        with torch.no_grad():
            self.apply_update(
                self.parameters,
                gradients,
                self.first_moments,
                self.second_moments,
                [],  # the maxima of AMSGrad
                self.step_counts,
                capturable=learning_rate.is_cuda,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=learning_rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )


def build_rate_schedule(
    peak_rate: float, schedule: RateSchedule, step_count: int, device: torch.device
) -> Tensor:
    """Return each step's learning rate, in the precision that the kernel on `device` takes."""
    rates = [peak_rate * schedule(step, step_count) for step in range(step_count)]
    dtype = torch.float32 if device.type == "cuda" else torch.float64
    return torch.tensor(rates, dtype=dtype, device=device)


def compute_rate_factor(step: int, step_count: int) -> float:
    """Return the learning rate at the zero-based `step`, as a fraction of the peak rate."""
    progress = (step + 0.5) / step_count
    return min(progress / WARM_UP_FRACTION, 1.0) * (1 + math.cos(math.pi * progress)) / 2
