"""Time whole jobs on a GPU, including transfers, against PyTorch and the CPU.

    python -m benchmarks.gpu

It is meant to take about three minutes on an H100, and rewrites the table in docs/performance.md.
"""

import numpy as np

import gpucx
from benchmarks.common import check_target, print_table, publish
from gpucx.bench import synthetic
from gpucx.bench.runner import time_job

HEADER = "Case", "Seconds", "Against"
CPU = gpucx.backends.CpuBackend()


def torch_neighbors(X, k):
    """Find neighbours with tiled `torch.cdist` and `topk`, in float32, including transfers."""
    import torch

    rows = torch.from_numpy(X).to("cuda").float()
    max_tile_rows = max(1, torch.cuda.mem_get_info()[0] // 16 // len(rows))
    tiles = (
        torch.cdist(tile, rows).topk(k + 1, largest=False).indices
        for tile in rows.split(min(4096, max_tile_rows))
    )
    indices = torch.cat(list(tiles))[:, 1:].cpu().numpy()
    torch.cuda.empty_cache()
    return indices


def results(gpu, shrink=1, repeats=3, peer=torch_neighbors):
    """Yield the table's rows. `shrink` divides the sizes, so that an emulator can run them."""

    def data(rows, columns):
        return synthetic(max(20, rows // shrink), columns)

    def on_gpu(job, X, y=None, repeats=repeats):
        """Return the answer of a warm-up run, and the median time of further runs."""
        return job(X, y, gpu), time_job(gpu, lambda: job(X, y, gpu), repeats)[0]

    def time_once(job, X, y=None):
        """Return the answer and time of a single run, after a warm-up on a few rows."""
        answers = []
        n_warm_up = max(20, len(X) // 20)
        job(X[:n_warm_up], None if y is None else y[:n_warm_up], CPU)
        seconds = time_job(CPU, lambda: answers.append(job(X, y, CPU)), 1)[0]
        return answers[0], seconds

    def row(case, seconds, limit=None, against=""):
        check_target(f"{case}, in seconds", seconds, at_most=limit or np.inf)
        return case, f"{seconds:.3f}", against

    def compare_with_cpu(case, job, X, y=None, limit=None, agree=np.array_equal):
        ours, seconds = on_gpu(job, X, y)
        theirs, cpu_seconds = time_once(job, X, y)
        assert agree(ours, theirs), case
        return row(case, seconds, limit, f"**{cpu_seconds / seconds:.0f}x** the CPU")

    def neighbors(X, _, backend):
        return gpucx.kneighbors(X, 5, backend=backend)[1]

    def assert_first_rows_right(X, indices):
        expected = gpucx.kneighbors(X, 6, queries=X[:99], backend=CPU)[1][:, 1:]
        assert np.array_equal(indices[:99], expected)

    X, y = data(1_000_000, 64)
    ours, seconds = on_gpu(neighbors, X)
    assert_first_rows_right(X, ours)
    gpu.release_memory()
    theirs, peer_seconds = time_once(lambda X, *_: peer(X, 5), X)
    assert (ours == theirs).mean() > 0.99  # float32 swaps a few near ties
    ratio = peer_seconds / seconds
    check_target("the speed-up over PyTorch", ratio, at_least=8)
    against = f"**{ratio:.0f}x** PyTorch"
    yield row("5-NN, 1,000,000 x 64", seconds, 1, against)
    seconds = on_gpu(lambda X, y, backend: gpucx.filters.ENN(backend=backend).fit(X, y), X, y, 1)[1]
    yield row("ENN, 1,000,000 x 64", seconds, 5)

    yield compare_with_cpu("5-NN, 200,000 x 64", neighbors, data(200_000, 64)[0])
    yield compare_with_cpu("5-NN, 10,000,000 x 8", neighbors, data(10_000_000, 8)[0], limit=5)
    yield compare_with_cpu("5-NN, 60,000 x 784", neighbors, data(60_000, 784)[0])
    X = data(1_000_000, 64)[0]
    X += 1000 * np.random.default_rng(0).normal(size=(20, 64))[np.arange(len(X)) % 20] / 8
    ours, seconds = on_gpu(neighbors, X, repeats=1)
    assert_first_rows_right(X, ours)
    yield row("5-NN, 1,000,000 x 64, twenty distant clusters", seconds)

    X, y = data(1_000_000, 32)
    seconds = on_gpu(
        lambda X, y, backend: gpucx.complexity.profile(X, y, backend=backend), X, y, 1
    )[1]
    yield row("Classic profile, 1,000,000 x 32", seconds, 8)
    seconds = on_gpu(lambda X, y, backend: gpucx.audit(X, y, backend=backend), X, y, 1)[1]
    yield row("Audit, 1,000,000 x 32", seconds, 15)

    def decisions(X, y, backend):
        return gpucx.svm.SVC(kernel="rbf", backend=backend).fit(X, y).decision_function(X[:99])

    def close(ours, theirs):
        return np.allclose(ours, theirs, atol=0.01)

    yield compare_with_cpu("RBF SVC, 100,000 x 32", decisions, *data(100_000, 32), 1.5, close)
    yield compare_with_cpu("RBF SVC, 20,000 x 784", decisions, *data(20_000, 784), None, close)

    shape = max(20, 100_000 // shrink), max(3, 5_000 // shrink)
    codes = np.random.default_rng(0).integers(4, size=shape, dtype=np.uint8)
    case = "Symmetric uncertainty, 100,000 x 5,000, 4 bins"
    yield compare_with_cpu(
        case, lambda X, _, backend: gpucx.su_matrix(X, backend=backend), codes, limit=1
    )

    def gram(X, _, backend):
        return gpucx.grpf_kernel(X, d=2, r=1.5, sigma=8, backend=backend).shape

    seconds = on_gpu(gram, gpu.asarray(data(50_000, 64)[0].astype(np.float32)))[1]
    yield row("GRPF kernel matrix, 50,000 x 64, float32, left on the device", seconds, 0.025)


if __name__ == "__main__":
    card = gpucx.backends.CudaBackend()
    table = print_table(HEADER, results(card))
    hardware = f"\nMeasured on {card.describe()}. The CPU is {CPU.describe()}."
    print(hardware)
    publish("performance.md", "gpu", f"{table}\n{hardware}")
