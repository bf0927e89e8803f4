"""The block of T1, arranged as matrix products on pieces small enough to stay in the cache.

`Conv1d` modules only hold the weights here, with their usual shapes and initial values:
calling them is several times slower on a CPU.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

# Numbers in one piece of a feature map. Larger temporaries fall out of the cache,
# and the allocator maps and zeroes fresh pages for each of them.
PIECE_SIZE = 2**19
# Steps that one banded matrix produces. Longer tiles multiply more zeros, shorter ones copy more overlap.
TILE_STEPS = 64


def piece_length(x: Tensor, dim: int) -> int:
    """How many entries along `dim` to work on at once. Accelerators do best with all of them."""
    pieces = math.ceil(x.numel() / PIECE_SIZE) if x.is_cpu else 1
    return math.ceil(x.shape[dim] / pieces)


def join(pieces: Sequence[Tensor], dim: int) -> Tensor:
    """Concatenate, without copying a lone piece."""
    return pieces[0] if len(pieces) == 1 else torch.cat(list(pieces), dim)


def pointwise(weight: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    """Mix the features of [maps, features, steps] with a matrix."""
    return torch.baddbmm(bias[:, None], weight.flatten(1).expand(len(x), -1, -1), x)


class TimeFilter(nn.Module):
    """The sum of a large and a small depthwise convolution along time."""

    def __init__(self, features: int, large: int, small: int) -> None:
        super().__init__()
        self.large = nn.Conv1d(features, features, large, groups=features)
        self.small = nn.Conv1d(features, features, small, groups=features, bias=False)

    def taps(self) -> Tensor:
        """The one kernel, [features, taps], that does the work of both."""
        margin = (self.large.kernel_size[0] - self.small.kernel_size[0]) // 2
        return (self.large.weight + functional.pad(self.small.weight, (margin, margin)))[:, 0]


def banded(taps: Tensor, steps: int) -> Tensor:
    """Matrices [..., steps + taps - 1, steps] that apply the kernels to a padded stretch of time."""
    length = steps + taps.shape[-1] - 1
    return functional.pad(taps, (steps - 1, steps - 1)).unfold(-1, steps, 1).flip(-1)[..., :length, :]


class Block(nn.Module):
    """Attention between channels with one head per feature, then a feed-forward layer."""

    def __init__(
        self,
        features: int,
        steps: int,
        *,
        large_kernel: int,
        small_kernel: int,
        attention_dropout: float,
        drop_path: float,
        layer_scale: float,
    ) -> None:
        super().__init__()
        self.attention_dropout = attention_dropout
        self.drop_path = drop_path
        self.query = TimeFilter(features, large_kernel, small_kernel)
        self.key = TimeFilter(features, large_kernel, small_kernel)
        self.value = TimeFilter(features, large_kernel, small_kernel)
        self.projection = nn.Conv1d(features, features, 1)
        self.attention_norm = nn.LayerNorm([features, steps])
        self.attention_scale = nn.Parameter(torch.tensor(layer_scale))
        self.hidden = nn.Conv1d(features, features, 1)
        self.output = nn.Conv1d(features, features, 1)
        self.feed_forward_norm = nn.LayerNorm([features, steps])
        self.feed_forward_scale = nn.Parameter(torch.tensor(layer_scale))

    def forward(self, x: Tensor, first: int = 0) -> Tensor:
        """Update [batch, channels, features, steps], and return the channels from `first` on."""
        filters = (self.query, self.key, self.value)
        taps = torch.stack([layer.taps() for layer in filters], 1)
        biases = torch.stack([layer.large.bias for layer in filters], 1)
        length = piece_length(x, 2)
        heads = zip(x.split(length, 2), taps.split(length), biases.split(length))
        attended = torch.cat([self._attend(*head, first) for head in heads], 2)
        x = x[:, first:]
        keep = x.new_ones(2, len(x), 1, 1, 1)
        keep = functional.dropout(keep, self.drop_path, self.training)
        length = piece_length(x, 1)
        return join([self._mix(a, b, keep) for a, b in zip(x.split(length, 1), attended.split(length, 1))], 1)

    def _attend(self, x: Tensor, taps: Tensor, biases: Tensor, first: int) -> Tensor:
        batch, channels, heads, steps = x.shape
        count = math.ceil(steps / TILE_STEPS)
        tile = math.ceil(steps / count)
        reach = taps.shape[-1] // 2
        x = functional.pad(x.permute(2, 0, 1, 3), (reach, reach + count * tile - steps))
        tiles = x.unfold(-1, tile + 2 * reach, tile).reshape(heads, -1, tile + 2 * reach)
        query, key, value = (
            torch.baddbmm(bias[:, None, None], tiles, matrix).view(heads, batch, channels, -1)[..., :steps]
            for matrix, bias in zip(banded(taps, tile).unbind(1), biases.unbind(1))
        )
        dropout = self.attention_dropout if self.training else 0.0
        return functional.scaled_dot_product_attention(
            query[:, :, first:], key, value, dropout_p=dropout
        ).permute(1, 2, 0, 3)

    def _mix(self, x: Tensor, attended: Tensor, keep: Tensor) -> Tensor:
        branch = pointwise(self.projection.weight, self.projection.bias, attended.flatten(0, 1))
        x = torch.addcmul(x, self.attention_norm(branch).view(x.shape), keep[0] * self.attention_scale)
        branch = functional.gelu(pointwise(self.hidden.weight, self.hidden.bias, x.flatten(0, 1)))
        branch = pointwise(self.output.weight, self.output.bias, branch)
        return torch.addcmul(
            x, self.feed_forward_norm(branch).view(x.shape), keep[1] * self.feed_forward_scale
        )
