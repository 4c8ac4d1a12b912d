"""The primitives on an NVIDIA GPU: each .py file plans the launches of the .cu file beside it.

Nothing here imports CuPy until a `CudaBackend` is made. Start reading at tile.cuh.
"""

from gpucx.backends.cuda.backend import CudaBackend

__all__ = ["CudaBackend"]
