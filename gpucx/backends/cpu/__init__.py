"""The CPU backend: vectorised Numba loops, run from a thread pool.

Start reading at backend.py, which maps each primitive of the protocol to its file.

    pairwise          pairwise.py      uses tiles.py for narrow rows, products.py (BLAS) for wide
    index             index.py         chooses between the k-d tree and the screen
      the tree        tree.py          packets.py walks it for neighbors.py and radius.py;
                                       proximity.py scans its leaves
      the screen      screen.py        fills shortlists.py by cheap lower bounds; rerank.py ranks
                                       them exactly; screen_costs.py compares the bounds:
                                         float32_bounds.py, from float32_rows.py and sketches.py
                                         int8_bounds.py, from int8_rows.py
      far clusters    islands.py       finds clusters that each get a separate index
      all searches    sums.py          the exact distance; heaps.py keeps each query's best rows
    gram              gram.py          the kernel matrix; rounds.py picks working sets for smo.py;
                                       kernel_cache.py and class_blocks.py store kernel values
                                       packed_rows.py computes whole rows of the kernel matrix
    contingency_sums  contingency.py
    difference_sums   differences.py
    peel_overlap      peeling.py
    forest_scores     forests.py

These serve all of them:

    settings.py       the numbers that tune speed
    simd.py           explicit vectors; byte_dots.py has int8 products, vector_math.py exp and log
    panels.py         rows laid out for vector loads
    memory.py         how much memory the process may use
"""

from gpucx.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
