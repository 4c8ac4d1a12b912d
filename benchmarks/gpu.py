"""The GPU targets, from host to host, in about three minutes on an H100.

    python -m benchmarks.gpu

Runs from the checkout; PyTorch is the peer. Prints the table, and rewrites it in
docs/performance.md.
"""

import numpy as np

import gpucx
from benchmarks.common import check_target, print_table, publish
from gpucx.bench import synthetic
from gpucx.bench.runner import timed

HEADER = "Case", "Seconds", "Against"
CPU = gpucx.backends.CpuBackend()


def torch_neighbors(X, k):
    """Tiled `torch.cdist` with `topk`, in float32, from host to host like ours."""
    import torch

    rows = torch.from_numpy(X).to("cuda").float()
    at_once = max(1, torch.cuda.mem_get_info()[0] // 16 // len(rows))
    tiles = (
        torch.cdist(tile, rows).topk(k + 1, largest=False).indices
        for tile in rows.split(min(4096, at_once))
    )
    found = torch.cat(list(tiles))[:, 1:].cpu().numpy()
    torch.cuda.empty_cache()
    return found


def results(gpu, shrink=1, repeats=3, peer=torch_neighbors):
    """Yield the table's rows. `shrink` divides the sizes, so that an emulator can run them."""

    def data(rows, columns):
        return synthetic(max(20, rows // shrink), columns)

    def on_gpu(job, X, y=None, repeats=repeats):
        """The answer, from a run that also warms up, and the median time of some more."""
        return job(X, y, gpu), timed(gpu, lambda: job(X, y, gpu), repeats)[0]

    def once(job, X, y=None):
        """The same for a slow rival, which warms up on a few rows and is timed once."""
        answers, few = [], max(20, len(X) // 20)
        job(X[:few], None if y is None else y[:few], CPU)
        seconds = timed(CPU, lambda: answers.append(job(X, y, CPU)), 1)[0]
        return answers[0], seconds

    def row(case, seconds, limit=None, against=""):
        check_target(f"{case}, in seconds", seconds, most=limit or np.inf)
        return case, f"{seconds:.3f}", against

    def beside_cpu(case, job, X, y=None, limit=None, agree=np.array_equal):
        (ours, seconds), (theirs, cpu_seconds) = on_gpu(job, X, y), once(job, X, y)
        assert agree(ours, theirs), case
        return row(case, seconds, limit, f"**{cpu_seconds / seconds:.0f}x** the CPU")

    def neighbors(X, _, backend):
        return gpucx.kneighbors(X, 5, backend=backend)[1]

    def assert_first_rows_right(X, found):
        expected = gpucx.kneighbors(X, 6, queries=X[:99], backend=CPU)[1][:, 1:]
        assert np.array_equal(found[:99], expected)

    X, y = data(1_000_000, 64)
    ours, seconds = on_gpu(neighbors, X)
    assert_first_rows_right(X, ours)
    gpu.release_memory()
    theirs, peer_seconds = once(lambda X, *_: peer(X, 5), X)
    assert (ours == theirs).mean() > 0.99  # float32 swaps a few near ties
    ratio = peer_seconds / seconds
    check_target("the speed-up over PyTorch", ratio, least=8)
    against = f"**{ratio:.0f}x** PyTorch"
    yield row("5-NN, 1,000,000 x 64", seconds, 1, against)
    seconds = on_gpu(lambda X, y, on: gpucx.filters.ENN(backend=on).fit(X, y), X, y, 1)[1]
    yield row("ENN, 1,000,000 x 64", seconds, 5)

    yield beside_cpu("5-NN, 200,000 x 64", neighbors, data(200_000, 64)[0])
    yield beside_cpu("5-NN, 10,000,000 x 8", neighbors, data(10_000_000, 8)[0], limit=5)
    yield beside_cpu("5-NN, 60,000 x 784", neighbors, data(60_000, 784)[0])
    X = data(1_000_000, 64)[0]
    X += 1000 * np.random.default_rng(0).normal(size=(20, 64))[np.arange(len(X)) % 20] / 8
    ours, seconds = on_gpu(neighbors, X, repeats=1)
    assert_first_rows_right(X, ours)
    yield row("5-NN, 1,000,000 x 64, twenty distant clusters", seconds)

    X, y = data(1_000_000, 32)
    seconds = on_gpu(lambda X, y, on: gpucx.complexity.profile(X, y, backend=on), X, y, 1)[1]
    yield row("Classic profile, 1,000,000 x 32", seconds, 8)
    seconds = on_gpu(lambda X, y, on: gpucx.audit(X, y, backend=on), X, y, 1)[1]
    yield row("Audit, 1,000,000 x 32", seconds, 15)

    def decisions(X, y, backend):
        return gpucx.svm.SVC(kernel="rbf", backend=backend).fit(X, y).decision_function(X[:99])

    def close(ours, theirs):
        return np.allclose(ours, theirs, atol=0.01)

    yield beside_cpu("RBF SVC, 100,000 x 32", decisions, *data(100_000, 32), 1.5, close)
    yield beside_cpu("RBF SVC, 20,000 x 784", decisions, *data(20_000, 784), None, close)

    shape = max(20, 100_000 // shrink), max(3, 5_000 // shrink)
    codes = np.random.default_rng(0).integers(4, size=shape, dtype=np.uint8)
    case = "SU matrix, 100,000 x 5,000, 4 bins"
    yield beside_cpu(case, lambda X, _, on: gpucx.su_matrix(X, backend=on), codes, limit=1)

    def gram(X, _, backend):
        return gpucx.grpf_kernel(X, d=2, r=1.5, sigma=8, backend=backend).shape

    seconds = on_gpu(gram, gpu.asarray(data(50_000, 64)[0].astype(np.float32)))[1]
    yield row("GRPF Gram, 50,000 x 64, float32, left on the device", seconds, 0.025)


if __name__ == "__main__":
    card = gpucx.backends.CudaBackend()
    table = print_table(HEADER, results(card))
    print(hardware := f"\nMeasured on {card.describe()}. The CPU is {CPU.describe()}.")
    publish("performance.md", "gpu", f"{table}\n{hardware}")
