"""Data as it lies in the page: gzip in base64, in which no user's text can end a script."""

import gzip
import json
from base64 import b64encode
from typing import Any

import numpy as np
from plotly.utils import PlotlyJSONEncoder

from strikepoint.tasks.task import Array

_LEVELS, _GAP = 254, 255


def packed(content: str | bytes) -> str:
    return b64encode(gzip.compress(content.encode() if isinstance(content, str) else content, 6, mtime=0)).decode()


def packed_json(content: Any) -> str:
    return packed(json.dumps(content, cls=_Encoder, separators=(",", ":")))


class _Encoder(PlotlyJSONEncoder):  # type: ignore[misc]
    def default(self, value: Any) -> Any:
        """Arrays go in the binary form that plotly.js reads."""
        if not isinstance(value, np.ndarray):
            return super().default(value)
        kind = {np.uint8: "u1", np.float32: "f4"}.get(value.dtype.type, "f8")
        data = b64encode(value.astype(f"<{kind}").tobytes()).decode()
        return {"dtype": kind, "bdata": data, "shape": ",".join(map(str, value.shape))}


def quantised(fields: Array) -> tuple[dict[str, Any], bytes]:
    """[field, step, channel] at a byte a value, on a scale for each step. `unquantised` in maps.js is the way back.

    Each byte is stored as its difference from the channel before, since smooth profiles then compress well.
    """
    fields = np.where(np.isfinite(fields), fields, np.nan)
    low, high = (np.nan_to_num(edge.reduce(fields, axis=(0, 2))).astype(float) for edge in (np.fmin, np.fmax))
    # Finer levels in the quiet parts of a shot would only store its noise.
    narrowest = np.quantile(high - low, 0.9) / 2 or (high - low).max() or 1.0
    level = np.maximum(high - low, narrowest) / _LEVELS
    codes = np.nan_to_num(np.rint((fields - low[:, None]) / level[:, None]), nan=_GAP).astype(np.uint8)
    differences = np.diff(codes, axis=2, prepend=np.uint8(0))
    scales = {"low": [float(f"{one:.7g}") for one in low], "level": [float(f"{one:.4g}") for one in level]}
    return scales | {"gap": _GAP, "channels": fields.shape[2]}, differences.tobytes()
