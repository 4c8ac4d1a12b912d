"""The share of panels that pruned searches visit, from the real planning kernels on the emulator.

    python -m tests.emulator.count_visits [EMBEDDINGS.npy ...]

Only a few tiles of each self-join are planned, at radii that brute force finds on the host.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import euclidean_distances

from benchmarks.common import fashion_mnist
from gpucx.backends import CudaBackend
from gpucx.backends.cuda.panels import PANEL
from gpucx.backends.cuda.screen import Screen
from gpucx.backends.cuda.sketches import SKETCH_WIDTH, SketchTree, find_sketch_directions
from gpucx.backends.cuda.tree import Tree
from gpucx.backends.metrics import EUCLIDEAN
from tests.emulator import device

TILES = 16
HOME_ROWS = 32 * PANEL


def clusters(columns, rows=100_000):
    """Twenty overlapping normal clusters in four classes."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(20, size=rows)
    centres = 3 * rng.normal(size=(20, columns))
    return rng.normal(size=(rows, columns)) + centres[cluster], cluster % 4


def sampled_tiles(rows, tile_size):
    starts = (2 * np.arange(TILES) + 1) * (rows // tile_size) // (2 * TILES) * tile_size
    return [slice(start, start + tile_size) for start in starts]


def visited_share(backend, tree, queries, radii):
    visits = tree.plan_within(backend.asarray(queries), backend.asarray(radii), len(queries))
    return visits.host_counts[0] / visits.pitch


def count_radius_searches(backend, name, X, y):
    rows = backend.asarray(X)
    tree = Tree(backend.card, rows, Screen(backend.card, rows, EUCLIDEAN))
    order = tree.order.get()
    X, y = X[order], y[order]
    shares = []
    for tile in sampled_tiles(len(X), PANEL):
        distances = euclidean_distances(X[tile], X)
        to_enemy = np.where(y[tile, None] != y, distances, np.inf).min(axis=1)
        to_neighbor = np.partition(distances, 32)[:, 32]
        shares.append([visited_share(backend, tree, X[tile], r) for r in (to_neighbor, to_enemy)])
    near, far = np.mean(shares, axis=0)
    print(f"{name}: {near:.1%} to the 32nd neighbour, {far:.1%} to the nearest enemy", flush=True)


def count_sketched_searches(backend, name, X):
    directions = find_sketch_directions(X)
    if directions is None:
        print(f"{name}: too many directions to sketch", flush=True)
        return
    # Projecting on the host gives the same sketches, and spares the emulator the wide rows.
    projected = X @ directions
    rows = backend.asarray(projected)
    screen = Screen(backend.card, rows, EUCLIDEAN)
    leading = np.eye(directions.shape[1], SKETCH_WIDTH)
    tree = SketchTree(backend.card, rows, screen, leading, backend.memory_budget)
    order = tree.order.get()
    X, projected = X[order], projected[order]
    shares = []
    for tile in sampled_tiles(len(X), 2 * PANEL):
        home = X[tile.start // HOME_ROWS * HOME_ROWS :][:HOME_ROWS]
        radii = np.partition(euclidean_distances(X[tile], home), 5)[:, 5]
        shares.append(visited_share(backend, tree, projected[tile], radii))
    print(f"{name}: {np.mean(shares):.1%} to the 5th neighbour in the home branch", flush=True)


def main(embeddings):
    device.install()
    with device.plugged_in():
        backend = CudaBackend()
        for columns in 3, 8, 16:
            count_radius_searches(backend, f"clusters in {columns} columns", *clusters(columns))
        count_sketched_searches(backend, "Fashion-MNIST", fashion_mnist()[0].astype(np.float64))
        for path in map(Path, embeddings):
            count_sketched_searches(backend, path.stem, np.load(path).astype(np.float64))


if __name__ == "__main__":
    main(sys.argv[1:])
