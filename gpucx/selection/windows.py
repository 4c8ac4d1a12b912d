"""Gaussian (Parzen) windows over all pairs of rows, a block of rows at a time."""

from numbers import Real

from gpucx.backends.arrays import namespace, require_memory, spans
from gpucx.backends.protocol import Array, Backend

_TASK_WORK = 2e9  # multiply-adds, counting an exponential as _WINDOW_WORK of them
_WINDOW_WORK = 50
_LEAST_ROWS = 64  # in a block, to pay for reading all the others
_CELL_BYTES = 32
# Below exp(-60) a weight is lost beside the nearest row's 1, and subnormal numbers are slow.
_LEAST_EXPONENT = -60.0


def check_bandwidth(bandwidth: float | None) -> None:
    """A positive number, or None for the method's own rule."""
    if bandwidth is not None and not (isinstance(bandwidth, Real) and 0 < bandwidth < 1e150):
        raise ValueError(f"bandwidth must be a positive number or None, not {bandwidth!r}.")


def tasks(part: slice, rows: int, columns: int) -> list[slice]:
    """`part` of the rows, cut into tasks for `Backend.map` that each take under a second."""
    return _cut(part, int(_TASK_WORK // (rows * (columns + _WINDOW_WORK))))


def blocks(backend: Backend, part: slice, rows: int) -> list[slice]:
    """`part` of the rows, cut so that a block's distances to all the rows fit in memory."""
    row_bytes = _CELL_BYTES * rows
    require_memory(backend, row_bytes, "One row's Parzen window", "Use fewer rows.")
    size = max(backend.cache_bytes // (8 * rows), _LEAST_ROWS)
    return _cut(part, min(size, backend.memory_budget // row_bytes))


def hide_self(squares: Array, block: slice) -> None:
    """Put each row of a block infinitely far from itself."""
    namespace(squares).fill_diagonal(squares[:, block], float("inf"))


def to_window(squares: Array, bandwidth: float) -> None:
    """Turn squared distances into Gaussian weights in place, with 1 for each row's nearest."""
    xp = namespace(squares)
    squares -= squares.min(axis=1, keepdims=True)
    squares *= -0.5 / max(float(bandwidth), 1e-100) ** 2
    xp.maximum(squares, _LEAST_EXPONENT, out=squares)
    xp.exp(squares, out=squares)


def _cut(part: slice, size: int) -> list[slice]:
    pieces = spans(part.stop - part.start, size)
    return [slice(part.start + piece.start, part.start + piece.stop) for piece in pieces]
