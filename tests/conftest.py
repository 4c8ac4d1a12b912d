from pathlib import Path

import pytest

from gpucx.backends import CpuBackend

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(params=["cpu"])
def backend(request):
    return CpuBackend()


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public data that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data folder ../shared is absent")
    return SHARED
