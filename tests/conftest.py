"""Fixtures for every test: the three backends, and the shared data folder."""

from pathlib import Path

import pytest

from gpucx.backends import CpuBackend, CudaBackend
from tests.emulator import build, device

SHARED = Path(__file__).parents[2] / "shared"


def _has_gpu():
    """Asked without importing CuPy itself, which must not come before the emulator."""
    try:
        from cupy_backends.cuda.api import runtime

        return runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


# One process holds either the real driver or the emulated one. CUDA_VISIBLE_DEVICES="" picks the
# emulator on a machine that has a GPU.
HAS_GPU = _has_gpu()
NO_EMULATOR = None if HAS_GPU else build.missing_tool()
if not HAS_GPU and not NO_EMULATOR:
    device.install()

CUDA_KINDS = [pytest.param(kind, marks=getattr(pytest.mark, kind)) for kind in ("emulated", "gpu")]


def pytest_configure(config):
    config.pluginmanager.import_plugin("tests.skips")  # as a plugin it also covers the doctests


def pytest_collection_modifyitems(config, items):
    absent = "emulated" if HAS_GPU else "gpu"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(absent)])
    items[:] = [item for item in items if not item.get_closest_marker(absent)]


def pytest_runtest_setup(item):
    if NO_EMULATOR and item.get_closest_marker("emulated"):
        pytest.skip(NO_EMULATOR)


@pytest.fixture
def emulator():
    """The emulated device, which exists only during this test. Mark the test `emulated`."""
    with device.plugged_in() as emulated:
        yield emulated


def _make_backend(request):
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    return CpuBackend() if request.param == "cpu" else CudaBackend()


@pytest.fixture(params=["cpu", *CUDA_KINDS])
def backend(request):
    """The CPU backend, then the CUDA backend: on a GPU if there is one, else on the emulator."""
    return _make_backend(request)


@pytest.fixture(params=CUDA_KINDS)
def cuda(request):
    """The CUDA backend alone."""
    return _make_backend(request)


@pytest.fixture
def analysis_settings(monkeypatch):
    """A function that changes the `AnalysisSettings` of `analyze`, `train` and their commands."""
    from gpucx.analysis import workflow
    from gpucx.analysis.settings import AnalysisSettings, Request

    changes = {}

    def request(*arguments):
        return Request(*arguments, settings=AnalysisSettings(**changes))

    monkeypatch.setattr(workflow, "Request", request)
    return changes.update


@pytest.fixture
def held_out(analysis_settings):
    """Test a small table on held-out rows, as a large one is. That takes one fit, not 13."""
    analysis_settings(cross_validated_rows=0)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public data that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data folder ../shared is absent")
    return SHARED
