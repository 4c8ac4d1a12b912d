"""The backend's primitives on an NVIDIA GPU.

Most .py files plan the launches of the CUDA kernels in the .cu file of the same name. Start reading
at backend.py, and then at tile.cuh, the loop over pairs of rows that most kernels share.

    Primitive         Start at       Supporting files
    pairwise          pairwise       formula.cuh turns sums into distances or kernel values
    index             index          search sends queries in batches and rows in blocks
                                     tree and sketches find the rows that a search can skip
      nearest         neighbors      shortlists collects candidates, by the lower bounds of
                                       screen (float32) or tensor (float16)
                                     symmetric computes each pair of a self-join once
                                     recheck verifies a few of the results
      within a radius radius         bitmasks holds results of unknown length
      graph edges     proximity
    gram              gram           kernel_values computes or stores the kernel matrix
                                     rounds runs the SVM solver of smo.cu
    contingency_sums  contingency
    difference_sums   differences
    peel_overlap      peeling
    forest_scores     forests
    inverse_cholesky  cholesky

All of them use these files:

    probe      tests whether CUDA works
    card       manages one GPU's memory, and sizes the launches
    settings   holds the tunable numbers
    launch     compiles the kernels, and checks each launch's arguments
    panels     lays out rows for the loop of tile.cuh

CuPy is not imported until a `CudaBackend` is created.
"""

from gpucx.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
