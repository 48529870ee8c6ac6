"""Quicker forms of a model's linear layers. They change only the rounding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ticketproof.backends.local.hardware import release_memory

_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported")
_FEW_ROWS, _MANY_ROWS = 13, 256
_ROUNDING = {torch.float32: 1e-4, torch.bfloat16: 0.02}  # of an MLP's output, as a share


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "")
    return product


class PackedLinear(nn.Module):
    """Weights laid out once for oneDNN, which otherwise does that in every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 64)
        self.bias = bias

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        return _onednn(x, self.packed, self.bias, activation)

    def times(self, x: Tensor, factor: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise.binary(
            x, factor, self.packed, self.bias, "mul"
        )
        return product


class BlasLinear(nn.Module):
    """The same on MKL, which with no AVX-512 is a tenth quicker than oneDNN on many rows."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = weight.detach().contiguous(), bias

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        if (count := len(rows)) < _FEW_ROWS:
            return _onednn(x, self.weight, self.bias, activation)
        if count < _MANY_ROWS:  # then it wants the weights on the left, and whole vectors of rows
            product = (self.weight @ pad(rows, (0, 0, 0, -count % 8)).T).T[:count].contiguous()
        else:
            product = rows @ self.weight.T
        product = product if self.bias is None else product.add_(self.bias)
        product = silu(product, inplace=True) if activation == "swish" else product
        return product.view(*x.shape[:-1], len(self.weight))

    def times(self, x: Tensor, factor: Tensor) -> Tensor:
        return factor.mul_(BlasLinear.forward(self, x))


Linear: TypeAlias = PackedLinear | BlasLinear


def quick_linear(weight: Tensor, bias: Tensor | None = None) -> Linear:
    """For weights that `can_prepack`."""
    return (BlasLinear if prefers_mkl(weight) else PackedLinear)(weight, bias)


def prefers_mkl(weight: Tensor) -> bool:
    only_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
    is_plain = weight.is_cpu and weight.dtype == torch.float32
    return is_plain and only_avx2 and torch.backends.mkl.is_available()


class FusedMLP(nn.Module):
    """SiLU and the gate's product, applied as the matrix products write their results."""

    def __init__(self, gate: Linear, up: Linear, down: Linear) -> None:
        super().__init__()
        self.gate, self.up, self.down = gate, up, down

    def forward(self, x: Tensor) -> Tensor:
        return self.down.forward(self.up.times(x, self.gate.forward(x, "swish")))


def can_prepack(weight: Tensor) -> bool:
    """oneDNN's operators have no public names, so a torch without them keeps its plain layers."""
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.cpu.get_capabilities()["architecture"] != "x86_64":
        return False
    if not all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32


def accelerate(model: nn.Module) -> None:
    """Swap modules in place, for a model that only calls its linear layers."""
    _swap(model)
    release_memory()


def _swap(model: nn.Module) -> None:
    for name, child in model.named_children():
        if type(child) is nn.Linear and can_prepack(child.weight):
            setattr(model, name, quick_linear(child.weight, child.bias))
        elif name.endswith("mlp") and (fused := _fused(child)):
            setattr(model, name, fused)
        else:
            _swap(child)


def _fused(mlp: nn.Module) -> FusedMLP | None:
    """The fused form of a module that turns out to compute down(silu(gate(x)) * up(x))."""
    weights: list[Tensor] = list(mlp.parameters())
    if len(weights) == 2 and weights[0].ndim == 2:  # gate and up in one matrix
        weights = [*weights[0].chunk(2), weights[1]]
    if len(weights) != 3 or not all(w.ndim == 2 and can_prepack(w) for w in weights):
        return None
    gate, up, down = weights
    if not gate.shape == up.shape == down.T.shape:
        return None
    fused = FusedMLP(*map(quick_linear, weights))
    x = torch.randn(1, 1, gate.shape[1], generator=torch.Generator().manual_seed(0)).to(gate)
    own = mlp(x)
    return fused if (fused(x) - own).norm() <= _ROUNDING[x.dtype] * own.norm() else None


@contextmanager
def only_rows(modules: Sequence[nn.Module], rows: Tensor) -> Iterator[None]:
    """Have `modules` compute only `rows` of a sequence, and give zeros for the rest."""

    def forward(whole: Any, x: Tensor) -> Tensor:
        output = torch.zeros_like(x)
        return output.index_copy_(1, rows, whole(x[:, rows])) if len(rows) else output

    for module in modules:
        module.forward = partial(forward, module.forward)
    try:
        yield
    finally:
        for module in modules:
            del module.forward
