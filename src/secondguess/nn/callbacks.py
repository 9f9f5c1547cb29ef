"""Callbacks, which observe training and select the weights that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from secondguess.nn.architecture import NetworkStack
from secondguess.nn.data import BatchLoader
from secondguess.nn.likelihoods import Loss
from secondguess.nn.objective import MeanFunction


class Callback(ABC):
    """An observer of one stack, which the training loop updates at regular intervals of epochs.

    Args:
        networks: The networks in training, whose parameters change in place.
        loss: Their validation loss.
        loader: Their data.
    """

    def __init__(self, networks: NetworkStack, loss: Loss, loader: BatchLoader) -> None:
        self.networks, self.loss = networks, loss

    @abstractmethod
    def update_state(self, progress: float) -> None:
        """Observe the current parameters, after the fraction `progress` of all epochs."""

    @abstractmethod
    def get_state(self) -> list[Tensor]:
        """Return the tensors that `update_state` mutates, for checkpointing."""

    @abstractmethod
    def get_weights(self) -> dict[str, Tensor]:
        """Return the result of training, with members on the first axis."""

    def compute_scores(self) -> dict[str, Tensor]:
        """Return named (member,) statistics of the finished training."""
        return {}


CallbackFactory = Callable[[NetworkStack, Loss, BatchLoader], Callback]


class LastWeights(Callback):
    """Selects the weights after the last step."""

    def update_state(self, progress: float) -> None:
        pass

    def get_state(self) -> list[Tensor]:
        return []

    def get_weights(self) -> dict[str, Tensor]:
        return self.networks.weights


class BestWeights(Callback):
    """Selects each member's weights at its lowest validation loss, without dropout and at β = 0.

    Its scores are `best_loss` and `last_loss`. With `predict_mean`, it adds the `squared_error` and
    `noise_floor` of `rounds.RoundScore`, and `unexplained_variance`: that error at all conditions.
    """

    def __init__(
        self,
        networks: NetworkStack,
        loss: Loss,
        loader: BatchLoader,
        predict_mean: MeanFunction | None = None,
    ) -> None:
        super().__init__(networks, loss, loader)
        self.batch, self.row_mask = loader.draw_validation_batch()
        self.predict_mean = predict_mean
        self.best_loss, self.last_loss = self.batch.mean.new_full(
            (2, len(self.row_mask)), torch.inf
        )
        self.best = {name: torch.full_like(w, torch.nan) for name, w in networks.weights.items()}

    def update_state(self, progress: float) -> None:
        losses = self.loss(self.networks.run_evaluation_pass, self.batch, 0.0)
        self.last_loss.copy_(self._average_rows(losses))
        is_better = self.last_loss < self.best_loss
        torch.where(is_better, self.last_loss, self.best_loss, out=self.best_loss)
        for name, values in self.networks.weights.items():
            mask = is_better.view(-1, *[1] * (values.ndim - 1))
            torch.where(mask, values, self.best[name], out=self.best[name])

    def get_state(self) -> list[Tensor]:
        return [self.best_loss, self.last_loss, *self.best.values()]

    def get_weights(self) -> dict[str, Tensor]:
        return self.best

    def compute_scores(self) -> dict[str, Tensor]:
        scores = {"best_loss": self.best_loss, "last_loss": self.last_loss}
        if self.predict_mean:
            batch, degrees_of_freedom = self.batch, self.batch.repeat_count - 1
            errors = self.predict_mean(self.networks.run_evaluation_pass, batch.x) - batch.mean
            scores["unexplained_variance"] = self._average_rows(errors.square())
            scores["squared_error"] = self._average_rows(errors.square() * (degrees_of_freedom > 0))
            scores["noise_floor"] = self._average_rows(batch.scatter / degrees_of_freedom.clamp(1))
        return scores

    def _average_rows(self, values: Tensor) -> Tensor:
        return values.where(self.row_mask, 0.0).sum(dim=1) / self.row_mask.sum(dim=1)


class WeightAverages(Callback):
    """Averages the weights within each stage, giving (member, stage, …) arrays.

    Averaging removes the fluctuation that a high learning rate causes in any one step's weights.
    `stage_ends` are increasing fractions of all epochs, and end in 1.
    """

    def __init__(
        self, networks: NetworkStack, loss: Loss, loader: BatchLoader, stage_ends: Sequence[float]
    ) -> None:
        super().__init__(networks, loss, loader)
        self.stage_ends = stage_ends
        # Tensors, so that checkpoints restore them; on the CPU, so that reading them is free.
        self.summand_count, self.stage_index = torch.zeros(2, dtype=torch.int64)
        self.sums = {name: torch.zeros_like(w) for name, w in networks.weights.items()}
        self.averages = {
            name: torch.stack([zeros] * len(stage_ends), dim=1) for name, zeros in self.sums.items()
        }

    def update_state(self, progress: float) -> None:
        self.summand_count += 1
        for name, values in self.networks.weights.items():
            self.sums[name] += values
        completed_count = sum(end <= progress for end in self.stage_ends)
        if completed_count > self.stage_index:
            stages = slice(int(self.stage_index), completed_count)  # several, in a short run
            for name, total in self.sums.items():
                self.averages[name][:, stages] = total[:, None] / int(self.summand_count)
                total.zero_()
            self.summand_count.zero_()
            self.stage_index.fill_(completed_count)

    def get_state(self) -> list[Tensor]:
        return [self.summand_count, self.stage_index, *self.sums.values(), *self.averages.values()]

    def get_weights(self) -> dict[str, Tensor]:
        return self.averages
