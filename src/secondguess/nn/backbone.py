"""A user's backbone: building and checking its module, and running the trained modules.

A backbone maps (batch, *input_shape) to (batch, feature). The perceptrons of `nn.mlp` are the head
that follows it, so every loss and estimator treats its features as it would a table's.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from secondguess.core.arrays import Array, Weights
from secondguess.core.code_references import CodeReference, format_reference, load_function
from secondguess.core.errors import UserError, is_out_of_memory
from secondguess.core.serialization import get_substate

# The keys of a model's weights. All but the input shape have members on the first axis.
INPUT_SHAPE_KEY = "backbone/input_shape"
SEED_KEY = "backbone/seed"
MASK_SEEDS_KEY = "backbone/mask_seeds"
STATE_PREFIX = "backbone/state"

SEED_LIMIT = 2**32  # torch's CPU generator ignores higher bits
PROBE_ROW_COUNT = 3
DROPOUT_TYPES = nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d
CPU = torch.device("cpu")


@contextmanager
def seed_torch(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch's global generators of the CPU and of `device`, and restore them afterwards."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)  # of the current device, which `acquire_gpu` has set
        yield


@dataclass(frozen=True)
class Backbone:
    """A user's factory, and the shape of one row of the inputs."""

    reference: CodeReference
    input_shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"backbone {format_reference(self.reference)}"

    @torch.no_grad()
    def build_module(self, seed: int) -> nn.Module:
        """Return a new float32 module on the CPU, in evaluation mode, initialised from `seed`.

        It is a copy, so a factory may return a module that it keeps, such as a pretrained one.

        Raises:
            UserError: If the factory or the module fails, or the output is not (batch, feature).
        """
        with seed_torch(seed):
            with self._wrap_errors(f"for input_shape={self.input_shape}"):
                module = load_function(self.reference)(self.input_shape)
                if not isinstance(module, nn.Module):
                    raise UserError(f"expected a torch.nn.Module, not {type(module).__name__}")
                module = _copy_module(module).cpu().float()
                module.eval()
            self.probe_module(module, PROBE_ROW_COUNT)  # which also initialises lazy modules
        for name, values in _iter_tensors(module):
            if nn.parameter.is_lazy(values) or values.is_complex():
                raise UserError(f"{self}: the tensor {name!r} must be initialised and real")
        return module

    @torch.no_grad()
    def probe_module(self, module: nn.Module, row_count: int) -> int:
        """Run `module` on `row_count` random rows, check its output, and return its width."""
        shape = row_count, *self.input_shape
        mode = "training" if module.training else "evaluation"
        with self._wrap_errors(f"for a batch of shape {shape} in {mode} mode"):
            output = module(torch.randn(shape, dtype=torch.float32))
            if not isinstance(output, Tensor):
                raise UserError(f"expected a tensor (batch, feature), not {type(output).__name__}")
            if output.ndim != 2 or len(output) != row_count or not output.numel():
                raise UserError(
                    f"expected an output of shape ({row_count}, feature), not "
                    f"{tuple(output.shape)}; end the module with nn.Flatten()"
                )
        return output.shape[1]

    def unflatten_rows(self, x: Tensor) -> Tensor:
        """Return a (row, *input_shape) copy of the (feature, row) `x`, which a module may alter."""
        return x.T.clone(memory_format=torch.contiguous_format).view(-1, *self.input_shape)

    @contextmanager
    def _wrap_errors(self, context: str) -> Iterator[None]:
        """Convert an exception in the user's code to a `UserError` that names the backbone."""
        try:
            yield
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            raise UserError(f"{self} failed {context}: {cause}") from error


def get_module_state(module: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and buffers that a model stores, by name, and tied ones only once.

    A buffer with non-finite values, such as an attention mask, would mark the model as diverged.
    It is treated as a constant, which the factory recreates.
    """
    return {
        name: values
        for name, values in _iter_tensors(module)
        if values.numel() and (values.requires_grad or values.isfinite().all())
    }


@dataclass(frozen=True)
class TrainedBackbones:
    """The trained module of each member, on the CPU and in evaluation mode."""

    backbone: Backbone
    modules: list[nn.Module]
    seeds: Array
    """(member, sample): the seed of each forward pass. Only MC dropout has several samples."""

    @classmethod
    @torch.no_grad()
    def from_weights(cls, weights: Weights, reference: CodeReference) -> Self:
        """Build the modules with the factory `reference`, and copy the trained `weights` to them.

        Raises:
            UserError: If the modules' tensors differ from the trained ones in name or shape.
        """
        backbone = Backbone(reference, tuple(map(int, weights[INPUT_SHAPE_KEY])))
        trained_state = get_substate(weights, STATE_PREFIX)
        modules = [backbone.build_module(int(seed)) for seed in weights[SEED_KEY]]
        for index, module in enumerate(modules):
            state = get_module_state(module)
            _check_state(backbone, state, trained_state)
            for name, values in state.items():
                values.copy_(torch.tensor(trained_state[name][index]))
            if MASK_SEEDS_KEY in weights:
                for layer in _list_dropout_layers(module):
                    layer.register_forward_hook(_apply_shared_mask)
        return cls(backbone, modules, weights.get(MASK_SEEDS_KEY, weights[SEED_KEY][:, None]))

    def extract_features(self, x: Tensor) -> Tensor:
        """Map the (1, input, row) `x` to (network, feature, row), for each member and sample."""
        features = []
        for module, seeds in zip(self.modules, self.seeds, strict=True):
            samples = []
            for seed in seeds if _list_dropout_layers(module) else seeds[:1]:
                with seed_torch(int(seed)):
                    samples.append(module(self.backbone.unflatten_rows(x[0])).T)
            features.append(torch.stack(samples).expand(len(seeds), -1, -1))
        return torch.cat(features).float()


def draw_mask_seeds(member_count: int, sample_count: int, rng: np.random.Generator) -> Weights:
    """Return the weights that keep a backbone's dropout layers on in prediction."""
    return {MASK_SEEDS_KEY: rng.integers(SEED_LIMIT, size=(member_count, sample_count))}


def _iter_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    return chain(module.named_parameters(), module.named_buffers())


def _copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy of `module`. torch cannot copy the buffers of a lazy module itself."""
    lazy_buffers = filter(nn.parameter.is_lazy, module.buffers())
    copies = {id(b): nn.UninitializedBuffer() for b in lazy_buffers}
    return copy.deepcopy(module, copies)


def _check_state(backbone: Backbone, state: dict[str, Tensor], trained_state: Weights) -> None:
    for name in state | trained_state:
        actual = tuple(state[name].shape) if name in state else "absent"
        expected = trained_state[name].shape[1:] if name in trained_state else "absent"
        if actual != expected:
            raise UserError(
                f"{backbone} differs from the trained one: its tensor {name!r} is {actual}, and "
                f"was {expected}"
            )


def _list_dropout_layers(module: nn.Module) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, DROPOUT_TYPES)]


def _apply_shared_mask(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
    """Apply one mask of the dropout `layer` to all rows, so that none depends on its position."""
    mask: Tensor = layer.train().forward(torch.ones_like(output[:1]))
    layer.eval()
    return output * mask
