"""What NVRTC makes of every kernel, for cards from the P100 to the RTX 50."""

import re
import subprocess
import sys
from importlib.resources import files

import pytest

from gpucx.backends.cuda.launch import THREADS
from gpucx.backends.cuda.probe import MIN_CAPABILITY
from tests.backends.cuda.nvrtc import all_kernels, assemble

pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="compiling needs CuPy and NVRTC")

T4_SHARED_BYTES = 64 * 1024
KERNELS = {kernel.name: kernel for kernel in all_kernels()}


@pytest.mark.parametrize("architecture", [75, 80, 89, 90, 120])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_compile_without_spills_and_two_blocks_fit(name, architecture):
    built = assemble(KERNELS[name].source, name, architecture)
    assert (built["spilled"], built["stack"], built["warnings"]) == (0, 0, [])
    # The wide loop needs its registers more than a second block.
    blocks = 1 if name in ("shortlist_float16<Wide>", "shortlist_symmetric") else 2
    assert 0 < blocks * THREADS * built["registers"] <= 65536
    assert blocks * built["shared"] <= T4_SHARED_BYTES


@pytest.mark.parametrize("architecture", [MIN_CAPABILITY, 61, 70])
def test_kernels_compile_with_cuda_12_for_older_cards(architecture, pytestconfig):
    command = [sys.executable, "-m", "tests.backends.cuda.nvrtc12", str(architecture)]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "pairwise.cu" in done.stdout


def test_a_planted_spill_is_seen():
    source = """
    __global__ void __launch_bounds__(1024, 2) greedy(double* x) {
      double kept[40];
    #pragma unroll
      for (int i = 0; i < 40; i++) kept[i] = x[i * threadIdx.x];
      __syncthreads();
    #pragma unroll
      for (int i = 0; i < 40; i++) x[i * blockIdx.x] = kept[39 - i];
    }"""
    assert assemble(source, "greedy", 90)["spilled"] > 0


def test_every_kernel_in_the_sources_is_instantiated():
    sources = [path for path in files("gpucx.backends.cuda").iterdir() if path.suffix == ".cu"]
    pattern = r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s*)?(\w+)\("
    declared = {name for path in sources for name in re.findall(pattern, path.read_text())}
    assert declared == {kernel.function for kernel in KERNELS.values()}


@pytest.mark.parametrize(
    "name",
    [
        "shortlist<double, Squares>",
        "rank_shortlists<float, Euclidean>",
        "mark_within<Euclidean>",
        "mark_edges<Euclidean>",
    ],
)
def test_the_exact_sum_cannot_be_fused(name):
    """The emulator never fuses, so only the real compiler can show this. `.rn` forbids it."""
    entries = assemble(KERNELS[name].source, name, 90)["ptx"].split(".entry ")
    (ptx,) = (entry for entry in entries if re.match(rf"_Z\d+{KERNELS[name].function}[IP]", entry))
    assert re.search(r"mul\.rn\.f64\s+%fd\d+, (%fd\d+), \1;", ptx)
    assert not re.search(r"(fma\.rn|mul)\.f64\s+%fd\d+, (%fd\d+), \2[,;]", ptx)
