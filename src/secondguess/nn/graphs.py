"""CUDA graphs, which replay all the kernels of a function with one launch."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


def wrap_in_graph(
    function: Callable[..., None], device: torch.device, is_enabled: bool
) -> Callable[..., None]:
    """Return `function`, wrapped in a `GraphedFunction` if `is_enabled` and `device` is a GPU."""
    return GraphedFunction(function, device) if is_enabled and device.type == "cuda" else function


class GraphedFunction:
    """A replacement for `function`, whose only effects must be to mutate tensors on `device`.

    The first call runs eagerly, so that libraries create their handles and compile their kernels.
    Later calls replay a graph, which is captured once for each shape of the first argument.
    """

    def __init__(self, function: Callable[..., None], device: torch.device) -> None:
        self.function, self.is_warm = function, False
        self.stream = _get_capture_stream(device)
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> None:
        if not self.is_warm:
            self._warm_up(*inputs)
            return
        if (shape := inputs[0].shape) not in self.graphs:
            self.graphs[shape] = self._capture_graph([values.clone() for values in inputs])
        graph, buffers = self.graphs[shape]
        for buffer, values in zip(buffers, inputs, strict=True):
            buffer.copy_(values)
        graph.replay()

    def _warm_up(self, *inputs: Tensor) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.function(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        self.is_warm = True

    def _capture_graph(self, buffers: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor]]:
        """Record the function's kernels on the input `buffers`, without running them."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self.function(*buffers)
        return graph, buffers


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return one stream for all graphs, because cuBLAS keeps a workspace for each that it uses."""
    return torch.cuda.Stream(device)
