"""The GPU targets, in one run that is sized, by estimate, for under eight minutes on an H100.

    python -m benchmarks.gpu

Runs from the checkout; PyTorch is the peer. Rewrites the table in docs/performance.md, then prints
the sizes from which the GPU wins, which `GPU_WORTHWHILE` in gpucx/backends/choice.py should follow.
"""

import numpy as np

import gpucx
from benchmarks.common import print_table, publish
from gpucx.bench import run, synthetic
from gpucx.bench.runner import timed

HEADER = "Case", "Seconds", "Target", "Result"
CPU = gpucx.backends.CpuBackend()


def torch_neighbors(X, k):
    """Tiled `torch.cdist` with `topk`, in float32, from host to host like ours."""
    import torch

    rows = torch.from_numpy(X).to("cuda").float()
    tiles = (
        torch.cdist(tile, rows).topk(k + 1, largest=False).indices for tile in rows.split(4096)
    )
    return torch.cat(list(tiles))[:, 1:].cpu().numpy()


def results(gpu, shrink=1, repeats=3, peer=torch_neighbors):
    """Yield the table's rows. `shrink` divides the sizes, so that an emulator can run them."""

    def measure(job, backend=gpu):
        answer = job()
        return answer, timed(backend, job, repeats)

    def within(case, seconds, limit):
        return case, f"{seconds:.3f}", f"{limit} s", "met" if seconds <= limit else "missed"

    def against(case, seconds, theirs, factor):
        verdict = "met" if theirs >= factor * seconds else "missed"
        return case, f"{seconds:.3f}", f"{factor}x", f"{theirs / seconds:.1f}x, {verdict}"

    def data(rows, columns):
        return synthetic(max(20, rows // shrink), columns)

    X, y = data(200_000, 64)
    ours, seconds = measure(lambda: gpucx.kneighbors(X, 5, backend=gpu)[1])
    theirs, peer_seconds = measure(lambda: peer(X, 5))
    assert (ours == theirs).mean() > 0.99  # float32 swaps a few near ties
    yield against("5-NN, 200,000 x 64, against PyTorch", seconds, peer_seconds, 3)
    theirs, cpu_seconds = measure(lambda: gpucx.kneighbors(X, 5, backend=CPU)[1], CPU)
    assert np.array_equal(ours, theirs)
    yield against(f"The same, against {CPU.threads} CPU threads", seconds, cpu_seconds, 20)

    X, y = data(1_000_000, 64)
    ours, seconds = measure(lambda: gpucx.kneighbors(X, 5, backend=gpu)[1])
    assert np.array_equal(ours[:99], gpucx.kneighbors(X, 6, queries=X[:99], backend=CPU)[1][:, 1:])
    yield within("5-NN, 1,000,000 x 64", seconds, 5)
    enn = gpucx.filters.ENN(backend=gpu)
    yield within("ENN, 1,000,000 x 64", timed(gpu, lambda: enn.fit(X, y), repeats), 5)

    X, y = data(1_000_000, 32)
    gpucx.complexity.profile(X[: len(X) // 100 + 20], y[: len(X) // 100 + 20], backend=gpu)
    seconds = timed(gpu, lambda: gpucx.complexity.profile(X, y, backend=gpu), 1)
    yield within("Classic profile, 1,000,000 x 32", seconds, 60)

    shape = max(20, 100_000 // shrink), max(3, 5_000 // shrink)
    codes = np.random.default_rng(0).integers(4, size=shape, dtype=np.uint8)
    ours, seconds = measure(lambda: gpucx.su_matrix(codes, backend=gpu))
    assert np.array_equal(ours[:99, :99], gpucx.su_matrix(codes[:, :99], backend=CPU))
    yield within("SU matrix, 100,000 x 5,000, 4 bins", seconds, 1)

    single = gpu.asarray(data(50_000, 64)[0].astype(np.float32))
    seconds = measure(lambda: gpucx.grpf_kernel(single, d=2, r=1.5, sigma=8, backend=gpu).shape)[1]
    yield within("GRPF Gram, 50,000 x 64, float32, left on the device", seconds, 0.025)

    X, y = data(100_000, 32)
    svc = gpucx.svm.SVC(kernel="rbf", backend=gpu)
    yield within("RBF SVC, 100,000 x 32", measure(lambda: svc.fit(X, y))[1], 3)


if __name__ == "__main__":
    card = gpucx.backends.CudaBackend()
    table = print_table(HEADER, results(card))
    publish("performance.md", "gpu", f"{table}\n\nMeasured on {card.describe()}.")
    print("The GPU wins from these rows, at 32 columns:", run().crossovers())
