"""The CPU backend: vectorised Numba loops, run from a thread pool.

Start reading at backend.py, which maps each primitive of the protocol to its file.

    pairwise          pairwise.py   tiles.py for narrow rows, products.py (BLAS) for wide ones
    index             index.py      chooses between the tree and the screen
      the tree        tree.py       walked by packets.py, for neighbors.py, radius.py, proximity.py
      the screen      screen.py     lower bounds fill shortlists.py, which reranks them exactly;
                                    screen_costs.py chooses among the bounds:
                                      float32_bounds.py, from frames.py and sketches.py
                                      int8_bounds.py, from codes.py
      far clusters    islands.py    each gets an index of its own
      both            sums.py       the exact sum; heaps.py keeps each query's best rows
    gram              gram.py       kernel_cache.py stores lines; rounds.py runs smo.py;
                                    class_blocks.py shares a class's values among its pairs
    contingency_sums  contingency.py
    difference_sums   differences.py
    peel_overlap      peeling.py
    forest_scores     forests.py

simd.py gives all of them explicit vectors, with each processor's int8 products from byte_dots.py.
memory.py says how much memory there is.
"""

from gpucx.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
