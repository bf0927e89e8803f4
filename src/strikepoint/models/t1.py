"""T1 (Park et al., ICLR 2026), the backbone of SafeDivertor, with SafeDivertor's prior as a switch.

T1 fills in missing channels. The targets are channels that are always missing, and each reads
the inputs through attention.
"""

from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from strikepoint.models.t1_layers import Block, pointwise
from strikepoint.settings import Settings


class T1Settings(Settings):
    """The shape of the network. The defaults are the paper's."""

    features: PositiveInt = 128
    """Features per channel; each is also one attention head."""
    blocks: tuple[PositiveInt, ...] = Field(default=(2, 2), min_length=1)
    """Blocks in each stage. Time is halved between stages."""
    large_kernels: tuple[PositiveInt, ...] = (71, 31)
    """Steps that the queries, keys and values of each stage span."""
    small_kernel: PositiveInt = 5
    attention_dropout: float = Field(default=0.1, ge=0, lt=1)
    drop_path: float = Field(default=0.1, ge=0, lt=1)
    layer_scale: float = Field(default=1e-6, allow_inf_nan=False)
    """The initial weight of every residual branch."""
    prior: bool = False
    """Add an encoding of the targets' training mean to their features (SafeDivertor's PPI)."""
    mask_input: bool = False
    """Tell the stem which values were observed."""
    window_norm: bool = False
    """Standardise each input within its window, as the original does. This hides the inputs' levels."""

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        stages = len(self.blocks)
        if len(self.large_kernels) != stages:
            raise ValueError(
                f"blocks has {stages} stages but large_kernels has {len(self.large_kernels)}: "
                "give one kernel for each stage"
            )
        for kernel in (*self.large_kernels, self.small_kernel):
            if kernel % 2 == 0:
                raise ValueError(f"kernels must be odd so that they have a centre, and {kernel} is even")
        if self.small_kernel > min(self.large_kernels):
            raise ValueError(
                f"small_kernel ({self.small_kernel}) must not exceed any of large_kernels {self.large_kernels}"
            )
        if self.features % 2 ** (stages - 1):
            raise ValueError(
                f"features ({self.features}) must be a multiple of {2 ** (stages - 1)} with {stages} stages, "
                "because the head trades features for the halved steps"
            )
        return self


class T1(nn.Module):
    """Map standardised [batch, window, inputs], NaN where missing, to [batch, window, targets]."""

    prior: Tensor
    """The targets' training mean, for the trainer to fill in. Present only with `settings.prior`."""

    def __init__(self, inputs: int, targets: int, window: int, settings: T1Settings) -> None:
        super().__init__()
        if inputs < 1 or targets < 1 or window < 2:
            raise ValueError(
                "T1 needs at least 1 input, 1 target and a window of 2 steps, "
                f"but got {inputs}, {targets} and {window}"
            )
        self.inputs, self.targets, self.window, self.settings = inputs, targets, window, settings
        features = settings.features
        self.stem = nn.Conv1d(2 if settings.mask_input else 1, features, 2)
        self.position = nn.Parameter(torch.empty(inputs + targets, features, window).normal_(std=0.02))
        if settings.prior:
            self.register_buffer("prior", torch.zeros(targets))
            self.prior_encoder = nn.Conv1d(1, features, 2)
        self.stages = nn.ModuleList()
        steps = window
        for blocks, kernel in zip(settings.blocks, settings.large_kernels, strict=True):
            self.stages.append(nn.ModuleList(_block(steps, kernel, settings) for _ in range(blocks)))
            steps = (steps + 1) // 2
        self.halvings = nn.ModuleList(
            nn.Conv1d(features, features, 2, stride=2, groups=features) for _ in settings.blocks[1:]
        )
        self.head = nn.Conv1d(features, features, 1)
        self.readout = nn.Linear(features // 2 ** len(self.halvings), 1)

    def forward(self, signals: Tensor) -> Tensor:
        if signals.shape[1:] != (self.window, self.inputs):
            raise ValueError(
                f"T1 expects [batch, {self.window} steps, {self.inputs} inputs], not {list(signals.shape)}"
            )
        x = self._embed(signals)
        for index, stage in enumerate(self.stages):
            if index:
                x = _halve(self.halvings[index - 1], x)
            for block in stage:
                x = block(x, self.inputs if block is self.stages[-1][-1] else 0)
        return self._read_out(x)

    def _embed(self, signals: Tensor) -> Tensor:
        values = signals.mT
        observed = ~values.isnan()
        if self.settings.window_norm:
            values = values - values.nanmean(-1, keepdim=True)
            values = values * (values.square().nanmean(-1, keepdim=True) + 1e-5).rsqrt()
        values = torch.where(observed, values, 0)
        planes = [values, observed.to(values.dtype)] if self.settings.mask_input else [values]
        planes = functional.pad(torch.stack(planes, 2), (0, 0, 0, 0, 0, self.targets))
        x = _encode(self.stem, planes.flatten(0, 1)).unflatten(0, (len(signals), -1)) + self.position
        if self.settings.prior:
            x[:, self.inputs :] += _encode(
                self.prior_encoder, self.prior[:, None, None].expand(-1, 1, self.window)
            )
        return x

    def _read_out(self, x: Tensor) -> Tensor:
        readout = self.readout.weight[0]
        weight = torch.einsum("f,fsh->sh", readout, self.head.weight[..., 0].unflatten(0, (len(readout), -1)))
        bias = readout @ self.head.bias.view(len(readout), -1) + self.readout.bias
        phases = pointwise(weight, bias, x.flatten(0, 1)).unflatten(0, (len(x), -1))
        return phases.permute(0, 3, 2, 1).flatten(1, 2)[:, : self.window]


def _block(steps: int, kernel: int, settings: T1Settings) -> Block:
    return Block(
        settings.features,
        steps,
        large_kernel=kernel,
        small_kernel=settings.small_kernel,
        attention_dropout=settings.attention_dropout,
        drop_path=settings.drop_path,
        layer_scale=settings.layer_scale,
    )


def _encode(layer: nn.Conv1d, planes: Tensor) -> Tensor:
    pairs = torch.stack([functional.pad(planes, (1, -1)), planes], 2).flatten(1, 2)
    return pointwise(layer.weight, layer.bias, pairs)


def _halve(layer: nn.Conv1d, x: Tensor) -> Tensor:
    if x.shape[-1] % 2:
        x = functional.pad(x, (0, 1))
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    return layer.bias[:, None].addcmul(even, layer.weight[..., 0]).addcmul(odd, layer.weight[..., 1])
