"""The graphed training loop, with a CUDA graph emulated on the CPU."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
import xarray as xr
from factories import make_inputs, make_observations, simulate_wave
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from secondguess import fit
from secondguess.nn import data, graphs, mlp, sampling, stacks

SYNCHRONISING_KERNELS = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select")
METHODS = (
    "ensemble",
    "dropout",
    "pair",
    "pair_direct",
    "zigzag",
    "crossfit",
    "evidential",
    "random_priors",
    "deup",
    "swag",
    "vbll",
)
DENSITIES = ("student", "mixture", "hermite")


class FakeGraph(TorchDispatchMode):
    """Records kernels and their buffers, and replays them without the Python that called them."""

    def __init__(self):
        super().__init__()
        self.calls, self.original_values, self.replay_count = [], {}, 0

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        assert kernel.overloadpacket.__name__ not in SYNCHRONISING_KERNELS, f"{kernel} synchronises"
        for parameter, value in zip(kernel._schema.arguments, args, strict=False):
            if parameter.alias_info and parameter.alias_info.is_write:
                for tensor in tree_leaves(value):
                    self.original_values.setdefault(id(tensor), (tensor, tensor.detach().clone()))
        result = kernel(*args, **(kwargs or {}))
        self.calls.append((kernel, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replay_count += 1
        for kernel, args, kwargs, result in self.calls:
            if not kernel.is_view:
                new_result = kernel(*args, **kwargs)
                tree_map(lambda old, new: old is None or old.data.copy_(new), result, new_result)


@contextmanager
def capture_fake_graph(graph, stream):
    with graph:
        yield
    for tensor, values in graph.original_values.values():  # a real capture executes nothing
        tensor.data.copy_(values)


def install_fake_graphs(monkeypatch):
    """Make the trainer use `FakeGraph` on the CPU, and return the list of graphs it creates."""
    fake_graphs, stream = [], SimpleNamespace(wait_stream=lambda other: None)

    def create_graph():
        fake_graphs.append(FakeGraph())
        return fake_graphs[-1]

    monkeypatch.setattr(torch.cuda, "CUDAGraph", create_graph)
    monkeypatch.setattr(torch.cuda, "graph", capture_fake_graph)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(graphs, "_get_capture_stream", lambda device: stream)
    monkeypatch.setattr(stacks, "wrap_in_graph", lambda *args: graphs.GraphedFunction(*args[:2]))
    monkeypatch.setattr(mlp, "_convert_index", lambda index: index)
    return fake_graphs


@pytest.mark.parametrize(
    ("method", "overrides"),
    [(method, {}) for method in METHODS] + [("pair", {"density": name}) for name in DENSITIES],
)
def test_graphed_training_matches_eager_without_synchronising(monkeypatch, method, overrides):
    monkeypatch.setattr(data, "build_sampler", sampling.DeviceSampler)
    observations, inputs = make_observations(*simulate_wave()), make_inputs([-1, 0, 1])
    settings = {"epochs": 24, "dropout": 0.1, "members": 2, "device": "cpu", **overrides}
    expected = fit(observations, method, **settings).predict(inputs)

    fake_graphs = install_fake_graphs(monkeypatch)
    actual = fit(observations, method, **settings).predict(inputs)
    assert max(graph.replay_count for graph in fake_graphs) >= 2
    xr.testing.assert_allclose(actual, expected, rtol=1e-4)
