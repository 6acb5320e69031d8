"""Adam, on the kernel of `torch.optim.Adam(fused=True)`.

That class takes over a second to load torch's compiler, and a millisecond of bookkeeping at every step.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from anerf.training.objective import ParameterGroup
from anerf.training.resizing import carried_over
from anerf.training.schedules import Decay

_PLAIN: dict[str, Any] = {"amsgrad": False, "weight_decay": 0.0, "maximize": False}
_USUAL_RATE = Decay(0.4, 30).rate(5e-3)  # For parameters that are in no group.


class Adam:
    def __init__(self, groups: Sequence[ParameterGroup], model: nn.Module | None = None) -> None:
        """It also trains whatever else the `model` has, or comes to have, that requires a gradient."""
        self._groups = [
            (group, list(group.parameters)) for group in (*groups, ParameterGroup([], _USUAL_RATE))
        ]
        self._moments: dict[Tensor, dict[str, Tensor]] = {}
        self._model, self._known = model, dict[str, tuple[nn.Parameter, Tensor]]()
        self._follow_model()
        self._rates: list[float] = []
        # A recorded update reads its rates here.
        self._on_gpu = (
            torch.zeros(len(self._groups)).cuda() if any(p.is_cuda for p in self._parameters) else None
        )

    @property
    def _parameters(self) -> list[nn.Parameter]:
        return [parameter for _, parameters in self._groups for parameter in parameters]

    def _follow_model(self) -> None:
        """A parameter is known by its name, so that a hook may replace it, or its data."""
        for name, new in self._model.named_parameters() if self._model else ():
            old, values = self._known.get(name, (None, new))
            if old is new and (values.data_ptr(), values.shape) == (new.data_ptr(), new.shape):
                continue
            self._known[name] = new, new.data
            for _, parameters in self._groups:
                parameters[:] = [new if one is old else one for one in parameters]
            if new.requires_grad and not any(one is new for one in self._parameters):
                self._groups[-1][1].append(new)
            if old is not None and (moments := self._moments.pop(old, None)):
                moved = {
                    key: carried_over(moments[key], values, new.data) for key in ("exp_avg", "exp_avg_sq")
                }
                self._moments[new] = moments | moved

    def begin_step(self, step: int, progress: float) -> None:
        """Sets the rates, and freezes the groups whose rate is zero."""
        self._follow_model()
        self._rates = [
            group.rate(progress) * (step % group.every == 0 if self._on_gpu is None else 1 / group.every)
            for group, _ in self._groups
        ]
        if self._on_gpu is not None:
            self._on_gpu.copy_(torch.tensor(self._rates), non_blocking=True)
        for (_, parameters), rate in zip(self._groups, self._rates, strict=True):
            for parameter in parameters:
                parameter.requires_grad_(rate > 0)
                if rate > 0 and parameter not in self._moments:  # A replayed update would clear them anew.
                    self._moments[parameter] = {
                        "step": parameter.new_zeros(()),
                        "exp_avg": torch.zeros_like(parameter),
                        "exp_avg_sq": torch.zeros_like(parameter),
                    }

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        rates: Sequence[float | Tensor] = self._rates if self._on_gpu is None else self._on_gpu.unbind()
        updates = [
            (group, rate, [one for one in parameters if one.requires_grad and one.grad is not None])
            for (group, parameters), rate in zip(self._groups, rates, strict=True)
        ]
        if steps := [self._moments[parameter]["step"] for *_, moved in updates for parameter in moved]:
            torch._foreach_add_(steps, 1)
        for group, rate, moved in updates:
            if moved:
                self._update(moved, group, rate)

    def _update(self, parameters: list[Any], group: ParameterGroup, rate: float | Tensor) -> None:
        means, squares, steps = (
            [self._moments[parameter][key] for parameter in parameters]
            for key in ("exp_avg", "exp_avg_sq", "step")
        )
        gradients, (beta1, beta2) = [parameter.grad for parameter in parameters], group.betas
        settings: dict[str, Any] = _PLAIN | {"lr": rate, "beta1": beta1, "beta2": beta2, "eps": group.epsilon}
        torch._fused_adam_(parameters, gradients, means, squares, [], steps, **settings)

    def state(self) -> dict[int, dict[str, Tensor]]:
        """By each parameter's position, as `torch.optim` has it."""
        return {
            index: self._moments[one] for index, one in enumerate(self._parameters) if one in self._moments
        }

    def restore(self, state: dict[int, dict[str, Tensor]]) -> None:
        self._follow_model()
        for index, moments in state.items():
            parameter = self._parameters[index]
            self._moments[parameter] = {key: value.to(parameter, copy=True) for key, value in moments.items()}
