import numpy as np
import pytest

from gpucx.backends.cuda.panels import PACK_PANELS

KERNEL = PACK_PANELS["float"]


def test_parameters_are_read_from_the_source():
    assert KERNEL.parameters == [
        ("rows", np.float32, True),
        ("indices", np.int32, True),
        ("n_rows", np.int32, False),
        ("n_columns", np.int32, False),
        ("panels", np.float32, True),
    ]


def test_what_cupy_would_let_through_is_refused(cuda):
    rows, panels = cuda.xp.zeros((4, 4), np.float32), cuda.xp.zeros((1, 8, 128), np.float32)
    right = {"rows": rows, "indices": None, "n_rows": 4, "n_columns": 4, "panels": panels}
    with pytest.raises(TypeError, match="missing or unknown arguments: out, panels"):
        KERNEL((4,), rows=rows, indices=None, n_rows=4, n_columns=4, out=panels)
    for wrong in (rows.get(), rows.T, cuda.xp.zeros((4, 4)), 0):
        with pytest.raises(TypeError, match="rows must be a C-contiguous float32 device array"):
            KERNEL((4,), **right | {"rows": wrong})
    with pytest.raises(OverflowError):
        KERNEL((4,), **right | {"n_rows": np.int64(2**32 + 4)})
    with pytest.raises(TypeError):
        KERNEL((4,), **right | {"n_rows": 4.5})


def test_an_empty_grid_launches_nothing(cuda):
    panels = cuda.asarray(np.ones((1, 8, 128), np.float32))
    KERNEL(
        (0,),
        rows=cuda.xp.zeros((4, 4), np.float32),
        indices=None,
        n_rows=4,
        n_columns=4,
        panels=panels,
    )
    assert panels.get().all()
