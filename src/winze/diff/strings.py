"""Columns of strings to and from arrays. String `i` lies between `bounds[i]` and `bounds[i + 1]`."""

import nanoarrow
import numpy as np
import polars as pl


def end_to_end(strings: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.zeros(len(strings) + 1, np.int64)
    np.cumsum(strings.str.len_bytes().to_numpy(), out=bounds[1:])
    return bounds, np.frombuffer(strings.str.join("").cast(pl.Binary).item(), np.uint8)


def to_strings(bounds: np.ndarray, text: np.ndarray, errors: str = "strict") -> pl.Series:
    """`errors` is as for `bytes.decode`."""
    buffers = [None, bounds.copy(), text[: bounds[-1]].copy()]
    raw = pl.Series(nanoarrow.c_array_from_buffers(nanoarrow.large_binary(), len(bounds) - 1, buffers))
    try:
        return raw.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series([each.decode(errors=errors) for each in raw], dtype=pl.String)
