"""The training loop of all network methods. Seeds, folds, targets and members train in stacks."""

import json
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import Checkpoint, CheckpointStore
from secondguess.core.errors import UserError
from secondguess.core.progress import Progress
from secondguess.nn.callbacks import CallbackFactory
from secondguess.nn.data import Batch, BatchLoader
from secondguess.nn.devices import configure_cpu, get_device
from secondguess.nn.graphs import wrap_in_graph
from secondguess.nn.history import LossHistory
from secondguess.nn.likelihoods import Loss
from secondguess.nn.members import Member
from secondguess.nn.mlp import Network, concatenate_weights
from secondguess.nn.objective import Objective
from secondguess.nn.optimiser import Optimiser, build_rate_schedule
from secondguess.nn.packing import STEPS_PER_BLOCK, pack_stacks
from secondguess.nn.settings import NetworkSettings


class MemberResult(NamedTuple):
    """One trained network. Every weight has a member axis of size 1, and is NaN if it diverged."""

    weights: Weights
    """The weights that the callback selected."""
    last_weights: Weights
    scores: dict[str, float]
    """The callback's scores."""
    history: Floats
    """The member's own loss curve."""


def train_members(
    members: Sequence[Member],
    objective: Objective,
    settings: NetworkSettings,
    create_callback: CallbackFactory,
    checkpoints: CheckpointStore,
) -> dict[Member, MemberResult]:
    """Train `members` in shared stacks, halving any stack that exhausts the GPU.

    Args:
        members: The networks, each with its own data and number of epochs.
        objective: What every member minimises.
        settings: The architecture, optimiser and device.
        create_callback: Creates the callback that selects the weights to return.
        checkpoints: Where progress is saved. Each objective needs a separate scope.

    Raises:
        UserError: A single network does not fit in the GPU's memory.
    """
    device, architecture = get_device(settings.device), objective.get_architecture(settings)
    total_epochs = sum(member.shape.epoch_count for member in members)
    progress = Progress(f"training {len(members)} network(s)", total_epochs)
    results: dict[Member, MemberResult] = {}
    pending = deque(pack_stacks(members, architecture, objective.pass_count, device))
    while pending:
        stack = pending.popleft()
        rng_states = [member.rng.bit_generator.state for member in stack]
        try:
            with configure_cpu(architecture.get_size(stack[0].shape.feature_count).max_width):
                stack_results = StackTrainer(
                    stack, objective, settings, create_callback, device
                ).train(checkpoints, progress)
        except torch.OutOfMemoryError:
            if len(stack) == 1:
                raise UserError(
                    f"one network with hidden={settings.hidden} and batch_size="
                    f"{settings.batch_size} does not fit on the GPU; reduce either"
                ) from None
            for member, state in zip(stack, rng_states, strict=True):
                member.rng.bit_generator.state = state
            pending += [stack[::2], stack[1::2]]
        else:
            results.update(zip(stack, stack_results, strict=True))
    return results


class StackTrainer:
    """The training state of `members` of one shape. See `train_members` for the arguments."""

    def __init__(
        self,
        members: Sequence[Member],
        objective: Objective,
        settings: NetworkSettings,
        create_callback: CallbackFactory,
        device: torch.device,
    ) -> None:
        self.members, self.objective, self.settings = members, objective, settings
        self.shape, self.device = members[0].shape, device
        is_compiled = settings.compile and device.type == "cuda"
        self.compute_loss = torch.compile(_sum_loss, dynamic=False) if is_compiled else _sum_loss

        # The networks, loader and callback draw from the members' generators in this order.
        self.architecture = objective.get_architecture(settings)
        self.networks = self.architecture.build_stack(members, device)
        self._load_initial_weights()
        self.optimiser = Optimiser(self.networks.parameters, settings.weight_decay, is_compiled)
        self.loader = BatchLoader(members, objective.needs_pairs, device)
        validation_loss = objective.validation_loss or objective.loss
        self.callback = create_callback(self.networks, validation_loss, self.loader)
        self.history = LossHistory(self.networks.run_evaluation_pass, validation_loss, self.loader)
        self.history.record_losses(completed_epochs=0)
        self.mutable_tensors = [
            *self.optimiser.get_state(),
            *self.callback.get_state(),
            *self.networks.buffers.values(),
            *self.networks.rng_state,
            self.history.losses,
        ]

    @torch.enable_grad()
    def train(self, checkpoints: CheckpointStore, progress: Progress) -> list[MemberResult]:
        """Run the epochs that no checkpoint holds, and return each member's result."""
        checkpoint = self._create_checkpoint(checkpoints)
        snapshot = checkpoint.load()
        first_epoch = self._restore_snapshot(snapshot) if snapshot else 0
        progress.advance(first_epoch * len(self.members))

        epoch_count, interval = self.shape.epoch_count, self.shape.epochs_per_callback
        rates = build_rate_schedule(
            self.settings.learning_rate,
            self.objective.rate_schedule,
            self.shape.step_count,
            self.device,
        )
        rates_by_epoch = rates.view(epoch_count, -1)
        run_block = wrap_in_graph(self._run_steps, self.device, self.settings.cuda_graph)
        for start in range(first_epoch, epoch_count, interval):
            stop = min(start + interval, epoch_count)
            indices = self.loader.draw_training_indices(slice(start, stop))
            by_step = rates_by_epoch[start:stop].flatten(), *indices
            for block in zip(*(values.split(STEPS_PER_BLOCK) for values in by_step), strict=True):
                run_block(*block)
            with torch.no_grad():
                self.callback.update_state(stop / epoch_count)
            self.history.record_losses(stop)
            checkpoint.save_if_due(partial(self._take_snapshot, stop), is_final=stop == epoch_count)
            progress.advance((stop - start) * len(self.members))
        return self._export_results()

    def _run_steps(self, rates: Tensor, *indices: Tensor) -> None:
        for rate, batch in zip(rates, self.loader.gather_batches(*indices), strict=True):
            loss = self.compute_loss(
                self.objective.loss, self.networks.run_training_pass, batch, self.settings.beta
            )
            self.optimiser.step(loss, rate)

    @torch.no_grad()
    def _load_initial_weights(self) -> None:
        """Replace the random weights, if the members continue from earlier training."""
        if saved := [m.initial_weights for m in self.members if m.initial_weights]:
            for name, values in concatenate_weights(saved).items():
                self.networks.weights[name].copy_(torch.as_tensor(values))

    @torch.no_grad()
    def _export_results(self) -> list[MemberResult]:
        parameters = [p.reshape(len(p), -1) for p in self.networks.parameters.values()]
        has_diverged = ~torch.cat(parameters, dim=1).isfinite().all(dim=1).cpu().numpy()

        def split_members(tensors: dict[str, Tensor]) -> list[Weights]:
            arrays = {name: values.numpy(force=True).copy() for name, values in tensors.items()}
            for values in arrays.values():
                values[has_diverged] = np.nan
            indices = range(len(self.members))
            return [{name: values[i : i + 1] for name, values in arrays.items()} for i in indices]

        scores = [
            {name: score.item() for name, score in member_scores.items()}
            for member_scores in split_members(self.callback.compute_scores())
        ]
        weights = map(split_members, (self.callback.get_weights(), self.networks.weights))
        return list(map(MemberResult, *weights, scores, self.history.get_curves()))

    def _create_checkpoint(self, checkpoints: CheckpointStore) -> Checkpoint:
        problems = list(dict.fromkeys(member.problem for member in self.members))
        dependencies: list[object] = [
            self.shape,
            self.architecture,
            self.settings,
            type(self.callback),
        ]
        for member in self.members:
            dependencies += [
                (problems.index(member.problem), member.index),
                member.training_indices,
            ]
        return checkpoints.create_checkpoint(problems, *dependencies)

    def _take_snapshot(self, completed_epochs: int) -> Weights:
        """Return everything that training mutates, so that it can resume exactly."""
        rng_states = json.dumps([member.rng.bit_generator.state for member in self.members])
        arrays = {str(i): values.numpy(force=True) for i, values in enumerate(self.mutable_tensors)}
        return arrays | {"epochs": np.array(completed_epochs), "rngs": np.array(rng_states)}

    @torch.no_grad()
    def _restore_snapshot(self, snapshot: Weights) -> int:
        """Restore the state in `snapshot`, and return its number of completed epochs."""
        for index, values in enumerate(self.mutable_tensors):
            values.copy_(torch.as_tensor(snapshot[str(index)]))
        for member, state in zip(self.members, json.loads(snapshot["rngs"].item()), strict=True):
            member.rng.bit_generator.state = state
        return int(snapshot["epochs"])


def _sum_loss(loss: Loss, network: Network, batch: Batch, beta: float) -> Tensor:
    """Sum the members' mean losses, so that each member's gradient is that of its own loss."""
    return loss(network, batch, beta).sum() / batch.mean.shape[1]
