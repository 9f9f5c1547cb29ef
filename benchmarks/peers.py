"""Other libraries' ways to train many independent perceptrons, each as its documentation advises.

Each builder in `PEERS` takes (member_count, widths, activation, dropout). It returns a module that
holds the parameters, and a function from (row, member, feature) inputs to (row, member, 2) outputs.
"""

import copy
from contextlib import suppress
from itertools import pairwise

import torch
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU}


def build_mlp(widths, activation, dropout, build_linear=nn.Linear):
    """Return one perceptron. `widths` includes the input and the output layer."""
    layers = []
    for fan_in, fan_out in pairwise(widths[:-1]):
        layers += [build_linear(fan_in, fan_out), ACTIVATIONS[activation]()]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers, build_linear(*widths[-2:]))


def build_tabm_packed(member_count, widths, activation, dropout):
    """Build TabM's packed variant, whose members have no parameters in common."""
    import tabm

    model = tabm.TabM.make(
        n_num_features=widths[0],
        d_out=widths[-1],
        arch_type="tabm-packed",
        k=member_count,
        n_blocks=len(widths) - 2,
        d_block=widths[1],
        dropout=dropout,
        activation=ACTIVATIONS[activation].__name__,
    )
    return model, model


def build_vmap_ensemble(member_count, widths, activation, dropout):
    """Build an ensemble that `torch.vmap` evaluates over stacked parameters."""
    members = [build_mlp(widths, activation, dropout) for _ in range(member_count)]
    stacked_state, _ = torch.func.stack_module_state(members)
    template = copy.deepcopy(members[0]).to("meta")
    parameters = nn.ParameterList(stacked_state.values())

    def evaluate_member(member_parameters, x):
        state = dict(zip(stacked_state, member_parameters, strict=True))
        return torch.func.functional_call(template, state, x)

    evaluate_all = torch.vmap(evaluate_member, in_dims=(0, 1), out_dims=1, randomness="different")
    return parameters, lambda x: evaluate_all(list(parameters), x)


def import_torch_uncertainty():
    """Import TorchUncertainty, first declaring two operators that its torchvision import needs.

    Without them, torchvision fails to load beside a CPU build of torch.
    """
    for name in ("nms", "qnms"):
        with suppress(RuntimeError):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import torch_uncertainty.layers
    import torch_uncertainty.methods

    return torch_uncertainty


def build_torch_uncertainty_ensemble(member_count, widths, activation, dropout):
    """Build its deep ensemble, without its Lightning routine. All members get the same batch."""
    members = [build_mlp(widths, activation, dropout) for _ in range(member_count)]
    model = import_torch_uncertainty().methods.deep_ensembles(
        members, task="regression", probabilistic=False
    )
    return model, lambda x: model(x[:, 0]).unflatten(0, (member_count, -1)).transpose(0, 1)


def build_torch_uncertainty_packed(member_count, widths, activation, dropout):
    """Build its packed layers, widened so that each member is a full-size network."""
    packed_linear = import_torch_uncertainty().layers.PackedLinear

    def build_linear(fan_in, fan_out):
        return packed_linear(fan_in, fan_out, member_count, member_count)

    model = build_mlp(widths, activation, dropout, build_linear)
    return model, lambda x: model(x.flatten(1)).unflatten(1, (member_count, -1))


PEERS = {
    "TabM": build_tabm_packed,
    "vmap": build_vmap_ensemble,
    "TU packed": build_torch_uncertainty_packed,
    "TU ensemble": build_torch_uncertainty_ensemble,
}
