"""The primitives on an NVIDIA GPU: each .py file plans the launches of the .cu file beside it.

Start reading at backend.py, and then at tile.cuh, the one loop over pairs of rows.

    pairwise          pairwise     with formula.cuh
    index             index.py     search.py sends queries in batches and rows in blocks
      nearest         neighbors    shortlists.py screens with tensor (float16) or screen (float32)
                                   mirror halves wide self-joins; recheck.py repeats a few plainly
      within          radius       marks holds answers of unknown length
      both of these   tree         skips distant panels; sketches does so for wide rows
      edges           proximity
    gram              gram.py      kernel_values computes or stores; rounds runs smo.cu
    contingency_sums  contingency
    difference_sums   differences
    peel_overlap      peeling
    forest_scores     forests
    inverse_cholesky  cholesky

probe says whether CUDA works, card.py sizes the work, launch.py compiles and checks each launch,
and panels lays rows out for the tile loop. Nothing imports CuPy until a `CudaBackend` is made.
"""

from gpucx.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
