"""`Card`, which manages one GPU's memory and decides how much work to launch on it at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucx.backends.arrays import on_device
from gpucx.backends.cuda.settings import DEFAULT_SETTINGS, CudaSettings
from gpucx.backends.protocol import Result
from gpucx.backends.rows import Rows
from gpucx.backends.types import Array
from gpucx.errors import DeviceMemoryError

OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation, and the driver's CUDA_ERROR_OUT_OF_MEMORY


@dataclass(frozen=True)
class Card:
    """A GPU that has passed the test in probe.py."""

    xp: ModuleType  # CuPy
    number: int
    name: str
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    float64_cost: int  # in float32 instructions: 2 on data-centre cards, 32 or 64 on others
    memory_limit: int | None = None  # the user's budget, in bytes
    settings: CudaSettings = DEFAULT_SETTINGS

    @property
    def budget(self) -> int:
        """Bytes that a call may use: the user's limit, or else most of what is free now."""
        if self.memory_limit is not None:
            return self.memory_limit
        with self.xp.cuda.Device(self.number):
            pool = self.xp.get_default_memory_pool()
            free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            if pool_limit := pool.get_limit():
                free = min(free, pool_limit - pool.used_bytes())
        return int(self.settings.free_memory_share * free)

    @property
    def full_grid(self) -> int:
        """How many thread blocks a launch needs to keep the whole GPU busy."""
        return self.settings.blocks_per_multiprocessor * self.multiprocessors

    def items_per_launch(self, item_cost: float) -> int:
        """How many items fit in one short launch, if each costs this many float32 instructions."""
        return max(1, int(self.settings.launch_instructions * self.multiprocessors / item_cost))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the thread's current device, and raise `DeviceMemoryError` if it fills up."""
        cuda = self.xp.cuda
        try:
            with cuda.Device(self.number):
                yield
        except MemoryError as error:
            # Thrust's sorts raise a plain MemoryError. NumPy's subclass is about the host's memory.
            if type(error) not in (MemoryError, cuda.memory.OutOfMemoryError):
                raise
            raise self._memory_error(error) from error
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise self._memory_error(error) from error

    def run_with_budget(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run ``job(budget, *arguments)``, and retry with a smaller budget if memory runs out."""
        budget = self.budget
        while budget > self.settings.min_retry_budget:
            with suppress(DeviceMemoryError), self.active():
                return job(budget, *arguments)
            budget //= 4
        with self.active():
            return job(budget, *arguments)

    def upload(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """`array` on this device and C-contiguous, copied only if need be. None passes through."""
        if array is None:
            return None
        if on_device(array):
            return self.xp.asarray(array, dtype, order="C")
        # cupy.asarray would first copy it to page-locked memory, which CuPy then keeps.
        array = np.asarray(array, dtype, order="C")
        result = self.xp.empty(array.shape, array.dtype)
        if array.size:
            result.set(array)
        return result

    def has_room_for(self, size: int) -> bool:
        """Whether that many bytes could stay on the device, and leave room to work."""
        return size <= self.budget / 4

    def resident(self, array: Rows) -> Rows:
        """`array` on this device if there is room, or else unchanged, to be sent in blocks."""
        if on_device(array) or (isinstance(array, np.ndarray) and self.has_room_for(array.nbytes)):
            with suppress(DeviceMemoryError), self.active():
                array = self.upload(array)
                self.wait()  # it may be used from another thread's stream
        return array

    def wait(self) -> None:
        """Wait for the current stream, which keeps progress bars accurate and Ctrl-C prompt."""
        self.xp.cuda.get_current_stream().synchronize()

    def _memory_error(self, error: Exception) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"GPU {self.number} ({self.name}) has too little free memory for this job. Free some, "
            f"or use backend='cpu'. CuPy reported: {error}"
        )
