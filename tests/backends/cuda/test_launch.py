import numpy as np
import pytest

from gpucx.backends.cuda.panels import PACK

KERNEL = PACK["float"]


def test_parameters_are_read_from_the_source():
    assert KERNEL.parameters == [
        ("rows", np.float32, True),
        ("picks", np.int32, True),
        ("count", np.int32, False),
        ("columns", np.int32, False),
        ("panels", np.float32, True),
    ]


def test_what_cupy_would_let_through_is_refused(cuda):
    rows, panels = cuda.xp.zeros((4, 4), np.float32), cuda.xp.zeros((1, 8, 128), np.float32)
    with pytest.raises(TypeError, match="takes 5 arguments, not 4"):
        KERNEL((4,), rows, None, 4, 4)
    for wrong in (rows.get(), rows.T, cuda.xp.zeros((4, 4)), 0):
        with pytest.raises(TypeError, match="rows must be a C-contiguous float32 device array"):
            KERNEL((4,), wrong, None, 4, 4, panels)
    with pytest.raises(OverflowError):
        KERNEL((4,), rows, None, np.int64(2**32 + 4), 4, panels)
    with pytest.raises(TypeError):
        KERNEL((4,), rows, None, 4.5, 4, panels)


def test_an_empty_grid_launches_nothing(cuda):
    panels = cuda.asarray(np.ones((1, 8, 128), np.float32))
    KERNEL((0,), cuda.xp.zeros((4, 4), np.float32), None, 4, 4, panels)
    assert panels.get().all()
