"""Training a user's backbone with a perceptron head, as an `Architecture` of the one loop.

The heads of a stack run as one batch. The backbones run one after another, because `torch.vmap`
supports only some modules, and would tie a member's random numbers to its position in the stack.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.nn.architecture import Architecture, NetworkSize, NetworkStack
from secondguess.nn.backbone import (
    INPUT_SHAPE_KEY,
    PROBE_ROW_COUNT,
    SEED_KEY,
    SEED_LIMIT,
    STATE_PREFIX,
    Backbone,
    get_module_state,
    seed_torch,
)
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.data import Batch
from secondguess.nn.likelihoods import Loss
from secondguess.nn.members import Member
from secondguess.nn.mlp import Network
from secondguess.nn.objective import MeanFunction, Objective
from secondguess.nn.trainer import train_networks

PARAMETERS_KEY = "backbone/parameters"
"""In training, all trainable parameters form one (member, weight) tensor. The optimiser then
updates a single tensor, and a parameter that a step does not use gets a zero gradient."""


def train_with_backbone(
    problems: Sequence[Problem],
    objective: Objective,
    settings: BackboneSettings,
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Weights]:
    """Train as `train_networks` does, with any `settings.backbone` before the objective's networks.

    The loss then receives the head as its network, and the backbone's features as `batch.x`. So the
    backbone runs once in each step, however many passes the loss makes.
    """
    if settings.backbone is None:
        return train_networks(problems, objective, settings, checkpoints=checkpoints)
    # A module may have any control flow, and its random numbers are seeded on the host.
    settings_without_capture = settings.model_copy(update={"cuda_graph": False, "compile": False})
    architecture = BackboneArchitecture(
        Backbone(settings.backbone, problems[0].input_shape or problems[0].x.shape[1:]),
        objective.get_architecture(settings_without_capture),
        settings.batch_size,
    )
    objective = replace(
        objective,
        architecture=architecture,
        loss=partial(_compute_head_loss, objective.loss),
        validation_loss=partial(_compute_head_loss, objective.validation_loss or objective.loss),
        predict_mean=objective.predict_mean and partial(_predict_head_mean, objective.predict_mean),
    )
    with _use_deterministic_convolutions():
        ensembles = train_networks(
            problems, objective, settings_without_capture, checkpoints=checkpoints
        )
    return list(map(architecture.export_weights, ensembles))


class BackboneArchitecture:
    """The `Architecture` of a `backbone` followed by a `head`, for batches of `batch_size` rows.

    Raises:
        UserError: If the backbone fails on such a batch, as BatchNorm does on a single row.
    """

    def __init__(self, backbone: Backbone, head: Architecture, batch_size: int) -> None:
        self.backbone, self.head = backbone, head
        module = backbone.build_module(seed=0)
        state = get_module_state(module)
        self.description = f"{backbone}, {backbone.input_shape}, {head}, {list(state)}"
        self.parameter_shapes = {name: w.shape for name, w in state.items() if w.requires_grad}
        self.weight_count = sum(values.numel() for values in state.values())

        row_count, output_sizes = min(batch_size, PROBE_ROW_COUNT), []

        def record_output_size(layer: nn.Module, inputs: object, output: object) -> None:
            if isinstance(output, Tensor) and not list(layer.children()):
                output_sizes.append(output.numel() // row_count)

        module.train()
        with seed_torch(0), nn.modules.module.register_module_forward_hook(record_output_size):
            self.feature_count = backbone.probe_module(module, row_count)
        self.widths = [self.feature_count, *output_sizes]

    def __repr__(self) -> str:
        return self.description

    def get_size(self, feature_count: int) -> NetworkSize:
        head_size = self.head.get_size(self.feature_count)
        return NetworkSize(
            self.weight_count + head_size.weight_count,
            max(*self.widths, head_size.max_width),
            sum(self.widths) + head_size.total_width,
        )

    def build_stack(self, members: Sequence[Member], device: torch.device) -> NetworkStack:
        head_members = list(map(copy.copy, members))  # which share the members' generators
        for member in head_members:
            member.shape = member.shape._replace(feature_count=self.feature_count)
        heads = self.head.build_stack(head_members, device)
        modules = _ModuleStack(self, members, device)
        return NetworkStack(
            heads.parameters | modules.parameters,
            _BackboneNetwork(modules.run_training_pass, heads.run_training_pass),
            _BackboneNetwork(modules.run_evaluation_pass, heads.run_evaluation_pass),
            heads.buffers | modules.buffers,
            heads.rng_state,
        )

    def split_parameters(self, parameters: Tensor) -> dict[str, Tensor]:
        """Return views of the (…, weight) `parameters`, with the module's names and shapes."""
        shapes = self.parameter_shapes
        parts = parameters.split([shape.numel() for shape in shapes.values()], dim=-1)
        return {
            name: values.view((*parameters.shape[:-1], *shapes[name]))
            for name, values in zip(shapes, parts, strict=True)
        }

    def export_weights(self, weights: Weights) -> Weights:
        """Convert the `weights` that training returned to those that `TrainedBackbones` reads."""
        weights = weights | {INPUT_SHAPE_KEY: np.array(self.backbone.input_shape)}
        if self.parameter_shapes:
            parameters = self.split_parameters(torch.as_tensor(weights.pop(PARAMETERS_KEY)))
            weights |= {_format_key(name): values.numpy() for name, values in parameters.items()}
        return weights


@dataclass(frozen=True)
class _BackboneNetwork:
    """A `Network` whose two parts can also run separately."""

    extract_features: Network
    head: Network

    def __call__(self, x: Tensor) -> Tensor:
        return self.head(self.extract_features(x))


class _ModuleStack:
    """The backbones of `members`, whose state is held in tensors with members on the first axis."""

    def __init__(
        self, architecture: BackboneArchitecture, members: Sequence[Member], device: torch.device
    ) -> None:
        self.architecture, self.members, self.device = architecture, members, device
        self.seeds = list(map(_derive_module_seed, members))
        self.modules = [architecture.backbone.build_module(seed).to(device) for seed in self.seeds]
        states = list(map(get_module_state, self.modules))
        tensors = {name: torch.stack([s[name].detach() for s in states]) for name in states[0]}
        trainable = [tensors.pop(n).view(len(members), -1) for n in architecture.parameter_shapes]
        self.parameters = {PARAMETERS_KEY: torch.cat(trainable, dim=1)} if trainable else {}

        # Frozen parameters are buffers to the loop, so that weight decay does not shrink them.
        self.buffer_dtypes = {name: values.dtype for name, values in tensors.items()}
        self.buffers = {
            _format_key(name): values if values.is_floating_point() else values.double()
            for name, values in tensors.items()
        }
        self.buffers[SEED_KEY] = torch.tensor(self.seeds, dtype=torch.float64, device=device)

    def run_training_pass(self, x: Tensor) -> Tensor:
        """Map (member, input, row) to (member, feature, row), and update the running statistics."""
        features = []
        for index, state in enumerate(self._copy_states()):
            seed = int(self.members[index].rng.integers(SEED_LIMIT))
            self.modules[index].train()
            features.append(self._run_module(index, state, x[index], seed))
            for name in self.buffer_dtypes:
                self.buffers[_format_key(name)][index] = state[name].detach()
        return torch.stack(features)

    def run_evaluation_pass(self, x: Tensor) -> Tensor:
        """Map (member, input, row) to (member, feature, row), one training batch at a time."""
        features = []
        for index, state in enumerate(self._copy_states()):
            self.modules[index].eval()
            chunks = x[index].split(self.members[index].shape.batch_size, dim=-1)
            outputs = [self._run_module(index, state, chunk, self.seeds[index]) for chunk in chunks]
            features.append(torch.cat(outputs, dim=-1))
        return torch.stack(features)

    def _run_module(self, index: int, state: dict[str, Tensor], x: Tensor, seed: int) -> Tensor:
        rows = self.architecture.backbone.unflatten_rows(x)
        with seed_torch(seed, self.device):
            features: Tensor = torch.func.functional_call(self.modules[index], state, (rows,))
        return features.T.float()

    def _copy_states(self) -> list[dict[str, Tensor]]:
        """Return copies of each member's tensors. Autograd forbids modules to mutate views."""
        states = [
            {
                name: self.buffers[_format_key(name)][index].to(dtype, copy=True)
                for name, dtype in self.buffer_dtypes.items()
            }
            for index in range(len(self.members))
        ]
        if self.parameters:
            for state, parameters in zip(states, self.parameters[PARAMETERS_KEY], strict=True):
                views = self.architecture.split_parameters(parameters)
                state |= {name: values.clone() for name, values in views.items()}
        return states


def _compute_head_loss(loss: Loss, network: Network, batch: Batch, beta: float) -> Tensor:
    assert isinstance(network, _BackboneNetwork)
    return loss(network.head, batch._replace(x=network.extract_features(batch.x)), beta)


def _predict_head_mean(predict_mean: MeanFunction, network: Network, x: Tensor) -> Tensor:
    assert isinstance(network, _BackboneNetwork)
    return predict_mean(network.head, network.extract_features(x))


def _derive_module_seed(member: Member) -> int:
    """Return a seed that is the same each time the member's stack is built.

    Prediction reuses it, and so restores even random tensors that a module does not register.
    """
    (rng,) = member.create_evaluation_rng().spawn(1)
    return int(rng.integers(SEED_LIMIT))


def _format_key(tensor_name: str) -> str:
    return f"{STATE_PREFIX}/{tensor_name}"


@contextmanager
def _use_deterministic_convolutions() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    previous_flags = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = previous_flags
