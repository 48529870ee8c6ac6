"""The little optimisation that the heads need."""

from collections.abc import Callable

import torch
from torch import Tensor

IMPOSSIBLE = -1e4  # a log-probability; -inf would give gradients that are not numbers


def minimize(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    point = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [point], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := loss(point)).backward()
        return value

    optimizer.step(evaluate)
    return point.detach()


def logsumexp_by(owners: Tensor, values: Tensor, count: int) -> Tensor:
    """Row `i` joins the rows of `values` whose owner is `i`."""
    empty = values.new_full((count, *values.shape[1:]), IMPOSSIBLE)
    index = owners.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    peaks = empty.scatter_reduce(0, index, values.detach(), "amax")
    sums = torch.zeros_like(empty).index_add(0, owners, (values - peaks[owners]).exp())
    return peaks + sums.clamp(min=0.5).log()  # only an empty sum is below 1
