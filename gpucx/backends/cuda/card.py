"""One GPU: its memory, and how much work to give it at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpucx.backends.arrays import on_device
from gpucx.backends.protocol import Array, Result
from gpucx.backends.rows import Rows
from gpucx.errors import DeviceMemoryError

OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation, and the driver's CUDA_ERROR_OUT_OF_MEMORY

# A multiprocessor starts 64 or 128 float32 instructions a cycle, so this many should keep it busy
# for tenths of a second: too short for a display's watchdog, or for Ctrl-C to feel stuck.
_LAUNCH_INSTRUCTIONS = 2e10
_FREE_SHARE = 0.8
_LEAST_BUDGET = 2**16


@dataclass(frozen=True)
class Card:
    """A device that has passed the probe."""

    xp: ModuleType
    number: int
    name: str
    capability: int  # 90 for compute capability 9.0
    multiprocessors: int
    float64_cost: int  # in float32 instructions: 2 on data-centre cards, 32 or 64 on others
    memory_limit: int | None = None

    @property
    def budget(self) -> int:
        """The user's limit, or most of what is free now, counting blocks idle in CuPy's pool."""
        if self.memory_limit is not None:
            return self.memory_limit
        with self.xp.cuda.Device(self.number):
            pool = self.xp.get_default_memory_pool()
            free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
            if cap := pool.get_limit():
                free = min(free, cap - pool.used_bytes())
        return int(_FREE_SHARE * free)

    @property
    def full_grid(self) -> int:
        """Four rounds of two blocks on each multiprocessor, so a ragged last one matters little."""
        return 8 * self.multiprocessors

    def per_launch(self, instructions: float) -> int:
        """How many items of this many float32 instructions each make one launch."""
        return max(1, int(_LAUNCH_INSTRUCTIONS * self.multiprocessors / instructions))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the thread's current device, and report a lack of memory as our own error."""
        cuda = self.xp.cuda
        try:
            with cuda.Device(self.number):
                yield
        except MemoryError as error:
            # Thrust's sorts raise the plain error. Other subclasses, such as NumPy's, are not ours.
            if type(error) not in (MemoryError, cuda.memory.OutOfMemoryError):
                raise
            raise self._exhausted(error) from error
        except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            if error.status != OUT_OF_MEMORY:
                raise
            raise self._exhausted(error) from error

    def shrinking(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Run ``job(budget, *arguments)``, with a smaller budget each time that memory runs out."""
        budget = self.budget
        while budget > _LEAST_BUDGET:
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
        """`array` on this device if there is room; else as it is, to be sent in blocks."""
        if on_device(array) or (isinstance(array, np.ndarray) and self.has_room_for(array.nbytes)):
            with suppress(DeviceMemoryError), self.active():
                array = self.upload(array)
                self.wait()  # it may be used from another thread's stream
        return array

    def wait(self) -> None:
        """Let the current stream catch up, so that progress is true and Ctrl-C is heard."""
        self.xp.cuda.get_current_stream().synchronize()

    def _exhausted(self, error: Exception) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"GPU {self.number} ({self.name}) has too little free memory for this job. Free some, "
            f"or use backend='cpu'. CuPy says: {error}"
        )
