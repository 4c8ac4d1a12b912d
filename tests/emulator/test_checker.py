"""The emulator must be able to fail: each planted bug is caught, and named."""

import numpy as np
import pytest

from gpucx.backends import CudaBackend
from gpucx.backends.cuda import launch
from gpucx.backends.metrics import EUCLIDEAN
from gpucx.backends.protocol import Queries
from tests.emulator.kernels import CheckedKernel, KernelError

pytestmark = pytest.mark.emulated

# Reverses each block's 64 numbers and adds them up. `bug` switches one mistake on.
SOURCE = """
struct alignas(16) Four { int at[4]; };
__device__ Four fourfold(int value) { return {{value, value, value, value}}; }

__global__ void reverse(const int* in, int* out, int* total, int bug) {
  __shared__ int staged[64];
  __shared__ int swapped[64];
  __shared__ Four wide[64];
  const int t = threadIdx.x, at = 64 * blockIdx.x + t;
  if (bug == 1 && t == 63) return;
  if (bug != 2 || t != 5) staged[t + (bug == 3 && t == 63)] = in[at + (bug == 4)];
  if (bug == 5 && t < 32) {
    __syncthreads();
  } else if (bug != 6) {
    __syncthreads();
  }
  const int value = staged[63 - t];
  if (bug == 7) staged[t] = 0;
  swapped[t] = value;
  if (bug == 8) __any_sync(~0u, 1); else __syncwarp();
  if (bug != 9 || t % 32) __shfl_xor_sync(~0u, swapped[t ^ 1], 1);
  if (bug == 10) wide[t] = *reinterpret_cast<const Four*>(in + 1);
  if (bug == 11) wide[t / 2] = fourfold(value);
  out[bug == 12 ? t : at - (bug == 13)] = value + (bug == 14 ? out[at] : 0);
  if (bug == 15) *total += value; else atomicAdd(total, value);
  if (bug == 16 && t == 0) out[at] = *total;
}
"""
BUGS = {
    1: "thread 63 never reaches the barrier",
    2: "read of uninitialised shared array staged, byte 20",
    3: "write out of bounds",
    4: "read out of bounds",
    5: "never reaches the barrier",
    6: "shared array staged",
    7: "race on shared array staged",
    8: "race on shared array swapped",
    9: "never reaches the warp operation",
    10: "misaligned access to argument 0",
    11: "race on shared array wide",
    12: "race on argument 1",
    13: "write out of bounds",
    14: "read of uninitialised argument 1",
    15: "race on argument 2",
    16: "race on argument 2",
}


def reverse(xp, bug, grid=(2,), block=(64,)):
    out, total = xp.empty(128, np.int32), xp.zeros(1, np.int32)
    numbers = xp.asarray(np.arange(128, dtype=np.int32))
    CheckedKernel(SOURCE, "reverse")(grid, block, (numbers, out, total, np.int32(bug)))
    return out.get().tolist(), total.get()[0]


@pytest.fixture
def xp(emulator):
    import cupy

    return cupy


@pytest.mark.parametrize(("bug", "message"), BUGS.items())
def test_a_planted_bug_is_caught_and_the_next_launch_is_unharmed(xp, bug, message):
    with pytest.raises(KernelError, match=message):
        reverse(xp, bug)
    assert reverse(xp, 0) == ([*range(63, -1, -1), *range(127, 63, -1)], 127 * 64)


@pytest.mark.parametrize(("grid", "block"), [((0,), (64,)), ((1, 65536), (64,)), ((1,), (1025,))])
def test_launches_past_the_hardware_limits_are_refused(xp, grid, block):
    with pytest.raises(KernelError, match="no GPU launches"):
        reverse(xp, 0, grid, block)


def test_arguments_are_checked_against_the_compiled_signature(xp):
    kernel, good = CheckedKernel(SOURCE, "reverse"), xp.zeros(128, np.int32)
    for arguments in [
        (good, good, good),
        (good, good, good, 0),
        (good, good, good, np.int64(0)),
        (good.get(), good, good, np.int32(0)),
        (xp.zeros(128), good, good, np.int32(0)),
    ]:
        with pytest.raises(KernelError, match="argument"):
            kernel((2,), (64,), arguments)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "load_interleaved(rows);\n      __syncthreads();",
            "load_interleaved(rows);\n",
            "shared array",
        ),
        ("remaining = carried;\n      __syncwarp();", "remaining = carried;\n", "race on argument"),
        ("row < shortlists.visibility.n_rows ?", "true ?", "out of bounds"),
    ],
    ids=["barrier", "warp barrier", "bounds check"],
)
def test_dropping_a_safeguard_from_a_real_kernel_is_caught(xp, monkeypatch, right, wrong, message):
    def mutant(kernel):
        source = kernel.source
        if kernel.function == "shortlist":
            assert source.count(right) == 1
            source = source.replace(right, wrong)
        return CheckedKernel(source, kernel.name)

    index = CudaBackend().index(np.random.default_rng(0).normal(size=(70, 3)), EUCLIDEAN)
    monkeypatch.setattr(launch, "compile_kernel", mutant)
    with pytest.raises(KernelError, match=message):
        index.nearest(Queries(np.arange(2)), 3)
