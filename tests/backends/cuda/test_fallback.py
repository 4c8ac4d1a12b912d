"""Each way that a GPU can be unusable: "auto" runs on the CPU, and "cuda" says what to do."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpucx
from gpucx.backends import CudaBackend, choice, choose
from gpucx.backends.cuda import launch, probe
from gpucx.errors import BackendUnavailableError, DeviceMemoryError, FallbackWarning

INSTALL = r"pip install '\.\[cuda13\]'"
X = np.random.default_rng(0).normal(size=(1500, 16))


@pytest.fixture(autouse=True)
def every_job_is_worth_a_gpu(monkeypatch):
    monkeypatch.setattr(choice, "gpu_pays", lambda *_: True)
    monkeypatch.delenv("GPUCX_BACKEND", raising=False)


@pytest.fixture
def cupy(emulator):
    import cupy

    probe.start_device.cache_clear()
    return cupy


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def assert_unavailable(message):
    with pytest.raises(BackendUnavailableError, match=message) as caught:
        gpucx.kneighbors([[0], [1], [3]], 1, backend="cuda")
    backend, reason = choose("auto")
    assert (backend.name, reason) == ("cpu", str(caught.value))
    assert gpucx.kneighbors([[0], [1], [3]], 1)[1].tolist() == [[1], [0], [1]]


def test_importing_gpucx_does_not_import_cupy():
    code = "import sys, gpucx.backends; sys.exit(any('cupy' in name for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_cupy_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_unavailable(f"CuPy is not installed.*{INSTALL}")


def test_cupy_broken(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so: no such file')")
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert_unavailable(f"cannot be imported.*libcudart.*{INSTALL}")


def test_cupy_without_a_cache_folder(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise PermissionError(13, 'Permission denied', '/.cupy')")
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    assert_unavailable("cannot be imported.*Permission denied.*CUPY_CACHE_DIR")


def set_capability(cupy, monkeypatch, capability):
    device = type("OldDevice", (cupy.cuda.Device,), {"compute_capability": capability})
    monkeypatch.setattr(cupy.cuda.device, "Device", device)
    monkeypatch.setattr(cupy.cuda, "Device", device)


@pytest.mark.emulated
def test_a_card_that_the_kernels_are_not_compiled_for(cupy, monkeypatch):
    set_capability(cupy, monkeypatch, "52")
    assert_unavailable(r"capability 5\.2, but gpucx needs 6\.0")


@pytest.mark.emulated
def test_a_card_too_old_for_cuda_13(cupy, monkeypatch):
    launch.compile_kernel.cache_clear()
    set_capability(cupy, monkeypatch, "70")
    monkeypatch.setattr(cupy, "RawModule", raising(RuntimeError("invalid --gpu-architecture")))
    assert_unavailable(r"CUDA 13 no longer supports.*uninstall cupy-cuda13x.*\[cuda12\]")


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("status", "driver", "message"),
    [
        (35, 0, "No NVIDIA driver.*--gpus all"),
        (35, 12040, r"supports CUDA 12\.4, too old.*\[cuda12\]"),
        (100, 13000, "sees no GPU.*CUDA_VISIBLE_DEVICES"),
        (3, 13000, "forked.*spawn"),
        (803, 13000, "cudaErrorSystemDriverMismatch"),
    ],
)
def test_driver_states(cupy, monkeypatch, status, driver, message):
    runtime = cupy.cuda.runtime
    monkeypatch.setattr(runtime, "getDeviceCount", raising(runtime.CUDARuntimeError(status)))
    monkeypatch.setattr(runtime, "driverGetVersion", lambda: driver)
    assert_unavailable(message)


@pytest.mark.emulated
def test_nvrtc_missing(cupy, monkeypatch):
    launch.compile_kernel.cache_clear()
    monkeypatch.setattr(cupy, "RawModule", raising(RuntimeError("Failure finding libnvrtc.so")))
    assert_unavailable(f"NVRTC.*libnvrtc.*{INSTALL}")


@pytest.mark.emulated
def test_cublas_missing(cupy, monkeypatch):
    monkeypatch.setattr(cupy, "matmul", raising(ImportError("libcublas.so.13: no such file")))
    assert_unavailable(f"cuBLAS.*libcublas.*{INSTALL}")


@pytest.mark.emulated
def test_a_card_that_computes_wrongly(cupy, monkeypatch):
    monkeypatch.setattr(cupy, "matmul", lambda a, b: a)
    assert_unavailable("test matrix product wrongly")


@pytest.mark.emulated
def test_a_full_card_is_usable_again_once_it_has_room(cupy, emulator):
    emulator.hidden = emulator.capacity
    assert_unavailable("no free memory")
    emulator.hidden = 0
    assert choose("auto")[0].name == "cuda"


def test_a_device_that_is_not_there(cuda):
    with pytest.raises(BackendUnavailableError, match="no GPU 99"):
        CudaBackend(device=99)


@pytest.mark.emulated
def test_tiles_shrink_when_memory_runs_out(emulator):
    expected = gpucx.kneighbors(X, 3, queries=X[:4], backend="cpu")
    backend = CudaBackend()
    emulator.hidden = emulator.capacity - 150_000  # less than the rows alone
    assert_array_equal(gpucx.kneighbors(X, 3, queries=X[:4], backend=backend), expected)
    assert emulator.launches.count("rank_shortlists<float, Euclidean>") > 1


@pytest.mark.emulated
def test_when_no_tile_fits_auto_finishes_on_the_cpu_and_cuda_raises(emulator):
    expected = gpucx.kneighbors(X, 3, queries=X[:4], backend="cpu")
    CudaBackend()
    emulator.hidden = emulator.capacity - 2000
    with pytest.warns(FallbackWarning, match="too little free memory"):
        assert_array_equal(gpucx.kneighbors(X, 3, queries=X[:4]), expected)
    with pytest.raises(DeviceMemoryError, match="backend='cpu'"):
        gpucx.kneighbors(X, 3, backend="cuda")


@pytest.mark.emulated
def test_a_matrix_too_large_for_the_card_is_made_on_the_cpu(emulator):
    emulator.capacity = 10**6
    with pytest.warns(FallbackWarning, match="1,500 x 1,500"):
        assert gpucx.pairwise_distances(X).shape == (1500, 1500)


def test_only_a_lack_of_memory_becomes_a_memory_error(cuda):
    error = cuda.xp.cuda.runtime.CUDARuntimeError
    with pytest.raises(DeviceMemoryError), cuda.active():
        raise error(2)
    with pytest.raises(DeviceMemoryError), cuda.active():
        raise MemoryError("std::bad_alloc")  # as Thrust's sorts do
    with pytest.raises(error, match="IllegalAddress"), cuda.active():
        raise error(700)
