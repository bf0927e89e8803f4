"""T1 (Park et al., ICLR 2026), the backbone of SafeDivertor, with SafeDivertor's prior as a switch.

T1 fills in missing channels. The targets are channels that are always missing, and each reads
the inputs through attention.
"""

from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from strikepoint.errors import InputError
from strikepoint.models.t1_layers import Block, Halving, join, piece_count, pointwise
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
            raise ValueError(f"small_kernel ({self.small_kernel}) must not exceed large_kernels {self.large_kernels}")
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
            raise InputError(
                f"T1 needs at least 1 input, 1 target and a window of 2 steps, but got {inputs}, {targets} and {window}"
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
        self.halvings = nn.ModuleList(Halving(features) for _ in settings.blocks[1:])
        self.head = nn.Conv1d(features, features, 1)
        self.readout = nn.Linear(features // 2 ** len(self.halvings), 1)

    def forward(self, signals: Tensor) -> Tensor:
        if signals.shape[1:] != (self.window, self.inputs) or not len(signals):
            expected = f"[1 or more windows, {self.window} steps, {self.inputs} inputs]"
            raise ValueError(f"T1 expects {expected}, not {list(signals.shape)}")
        count = piece_count(len(signals) * self.position.numel(), signals.device)
        return join([self._reconstruct(piece) for piece in signals.chunk(count)], 0)

    def _reconstruct(self, signals: Tensor) -> Tensor:
        x = self._embed(signals)
        *_, last = self.stages[-1].children()
        for index, stage in enumerate(self.stages):
            if index:
                x = self.halvings[index - 1](x)
            for block in stage.children():
                # Nothing reads the input channels after the last block.
                x = block(x, first=self.inputs if block is last else 0)
        return self._read_out(x)

    def _embed(self, signals: Tensor) -> Tensor:
        values = signals.mT
        observed = ~values.isnan()
        if self.settings.window_norm:
            values = values - values.nanmean(-1, keepdim=True)
            values = values * (values.square().nanmean(-1, keepdim=True) + 1e-5).rsqrt()
        values = torch.where(observed, values, 0)
        planes = [values, observed.to(values.dtype)] if self.settings.mask_input else [values]
        inputs = _encode(self.stem, torch.stack(planes, 2))
        # The targets are never observed, so the stem leaves only its bias, in every window alike.
        assert self.stem.bias is not None
        targets = self.stem.bias[:, None]
        if self.settings.prior:
            prior = self.prior.view(1, -1, 1, 1).expand(-1, -1, -1, self.window)
            targets = targets + _encode(self.prior_encoder, prior)
        targets = targets.expand(len(signals), self.targets, -1, self.window)
        return torch.cat([inputs, targets], 1).add_(self.position)

    def _read_out(self, x: Tensor) -> Tensor:
        """Apply the head, pixel shuffle and readout as the one linear layer that they amount to."""
        assert self.head.bias is not None
        readout = self.readout.weight
        weight = readout @ self.head.weight.view(readout.shape[1], -1)
        bias = readout @ self.head.bias.view(readout.shape[1], -1) + self.readout.bias
        phases = pointwise(x, weight.view(-1, x.shape[2], 1), bias[0])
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
    """Apply a convolution of kernel 2, padded in front, as a pointwise layer on pairs of steps."""
    pairs = torch.stack([functional.pad(planes, (1, -1)), planes], 3).flatten(2, 3)
    return pointwise(pairs, layer.weight.view(layer.out_channels, -1, 1), layer.bias)
