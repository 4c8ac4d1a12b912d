import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpucx.backends import choose
from tests.emulator import device
from tests.emulator.build import BuildError

pytestmark = pytest.mark.emulated

ROOT = Path(__file__).parents[2]


def test_cupy_computes_what_numpy_does_and_is_as_strict_as_on_a_gpu(emulator):
    import cupy

    X = np.random.default_rng(0).integers(9, size=(40, 30)).astype(float)
    on_device = cupy.asarray(X)
    assert_array_equal((on_device * on_device).sum(axis=1).get(), (X * X).sum(axis=1))
    assert_array_equal(cupy.matmul(on_device, on_device.T).get(), X @ X.T)
    assert_array_equal(on_device.argsort(axis=1).get(), X.argsort(axis=1, kind="stable"))
    assert emulator.downloads == [40 * 8, 40 * 40 * 8, 40 * 30 * 8]
    with pytest.raises(TypeError):
        np.asarray(on_device)
    assert np.isnan(cupy.empty(3).get()).all()


def test_a_kernel_that_does_not_build_fails_the_test():
    def run_broken_kernel():
        with device.plugged_in():
            import cupy

            cupy.ElementwiseKernel("float64 x", "float64 y", "y = undeclared(x)")(cupy.zeros(3))

    with pytest.raises(BuildError, match="undeclared"):
        run_broken_kernel()


def test_auto_does_not_see_the_emulator_once_it_is_unplugged():
    with device.plugged_in():
        assert choose("auto")[0].name == "cuda"
    assert choose("auto")[0].name == "cpu"


def test_a_run_ends_with_its_own_exit_code_and_a_skip_fails_it_in_ci(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n emulated\n gpu\n")
    (tmp_path / "test_inner.py").write_text(
        "import pytest\n"
        "kept = []\n"
        "def test_leaves_objects_for_the_exit(emulator):\n"
        "    import cupy\n"
        "    kept.extend([cupy.asarray([1.0]) * 2, cupy.cuda.Stream(), cupy.cuda.Event()])\n"
        "def test_skips():\n"
        "    pytest.skip('for a reason')\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", tmp_path]
    environment = os.environ | {"CI": "true"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "1 failed, 1 passed" in done.stdout
    assert "CI allows no skips. Skipped: for a reason" in done.stdout
