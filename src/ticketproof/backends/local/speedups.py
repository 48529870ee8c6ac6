"""Quicker kernels for the modules of transformers' models. They change only the rounding."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

_GATED_MLPS = {"LlamaMLP", "MistralMLP", "Qwen2MLP", "Qwen3MLP"}


class PackedLinear(nn.Module):
    """Weights laid out once for oneDNN, which otherwise does that in every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self.bias = linear.bias

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            x, self.packed, self.bias, activation, [], ""
        )
        return product

    def times(self, x: Tensor, factor: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise.binary(
            x, factor, self.packed, self.bias, "mul"
        )
        return product


class FusedMLP(nn.Module):
    """SiLU and the gate's product, applied as the matrix products write their results."""

    def __init__(self, gate: PackedLinear, up: PackedLinear, down: PackedLinear) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down

    def forward(self, x: Tensor) -> Tensor:
        return self.down.forward(self.up.times(x, self.gate.forward(x, "swish")))


def can_prepack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.cpu.get_capabilities()["architecture"] != "x86_64":
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def accelerate(model: Any) -> None:
    """Swap modules in place, for a model that only calls its linear layers."""
    for name, child in model.named_children():
        accelerate(child)
        kind = type(child).__name__
        if type(child) is nn.Linear and can_prepack(child.weight):
            setattr(model, name, PackedLinear(child))
        elif (
            kind in _GATED_MLPS
            and child.config.hidden_act == "silu"
            and isinstance(child.gate_proj, PackedLinear)
        ):
            setattr(model, name, FusedMLP(child.gate_proj, child.up_proj, child.down_proj))


@contextmanager
def only_rows(module: nn.Module, rows: Tensor) -> Iterator[None]:
    """Have `module` compute only `rows` of a sequence, and give zeros for the rest."""
    whole = module.forward

    def forward(x: Tensor) -> Tensor:
        output = torch.zeros_like(x)
        return output.index_copy_(1, rows, whole(x[:, rows])) if len(rows) else output

    module.forward = forward
    try:
        yield
    finally:
        del module.forward
