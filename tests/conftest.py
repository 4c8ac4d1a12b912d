"""Fixtures for every test: the three backends, and the shared data folder."""

import os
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


def pytest_collection_modifyitems(config, items):
    absent = "emulated" if HAS_GPU else "gpu"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(absent)])
    items[:] = [item for item in items if not item.get_closest_marker(absent)]


def pytest_runtest_setup(item):
    if NO_EMULATOR and item.get_closest_marker("emulated"):
        pytest.skip(NO_EMULATOR)


def _forbid_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip_in_ci((yield))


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


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public data that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data folder ../shared is absent")
    return SHARED
