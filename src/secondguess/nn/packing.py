"""The partition of members into stacks that fit in a device's cache and memory."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from secondguess.core.problem import VALIDATION_SIZE
from secondguess.nn.architecture import Architecture, NetworkSize
from secondguess.nn.members import Member

STEPS_PER_BLOCK = 16  # gathered in one call, and on a GPU replayed as one graph
# Per layer of one stack. A CPU is fastest while the activations stay in its cache.
MAX_STACK_ACTIVATIONS = {"cpu": 2**19, "cuda": 2**24}
MAX_STACK_BYTES = {"cpu": 2**29, "cuda": 2**31}  # on a GPU, within `devices.BYTES_PER_JOB`
WEIGHT_COPY_COUNT = 30  # the optimiser's, and at most two for each stage of `WeightAverages`
BYTES_PER_DRAW = 48  # a condition's and a repeat's index, while they are drawn and concatenated


def pack_stacks(
    members: Sequence[Member], architecture: Architecture, pass_count: int, device: torch.device
) -> Iterator[list[Member]]:
    """Partition `members` into evenly filled stacks of one shape that fit in cache and memory.

    `pass_count` is the objective's.
    """
    members_by_shape = defaultdict(list)
    for member in members:
        members_by_shape[member.shape].append(member)
    for shape, group in members_by_shape.items():
        size = architecture.get_size(shape.feature_count)
        max_rows = max(MAX_STACK_ACTIVATIONS[device.type] // (size.max_width * pass_count), 1)
        cache_load = len(group) * shape.batch_size / max_rows
        total_bytes = len(group) * _estimate_member_bytes(group[0], size, pass_count)
        memory_load = total_bytes / MAX_STACK_BYTES[device.type]
        stack_count = min(len(group), math.ceil(max(cache_load, memory_load)))
        yield from (group[start::stack_count] for start in range(stack_count))


def _estimate_member_bytes(member: Member, size: NetworkSize, pass_count: int) -> int:
    feature_count, batch_size, batches_per_epoch, _ = member.shape
    # A larger held-out set is a cross-validation fold, which is never evaluated as one batch.
    validation_size = min(len(member.validation_indices), VALIDATION_SIZE)
    activation_count = 4 * size.total_width * pass_count * max(batch_size, validation_size)
    gathered_count = 2 * STEPS_PER_BLOCK * batch_size * feature_count
    float_count = WEIGHT_COPY_COUNT * size.weight_count + activation_count + gathered_count
    draw_count = batch_size * batches_per_epoch * member.shape.epochs_per_callback
    return torch.float32.itemsize * float_count + BYTES_PER_DRAW * draw_count
