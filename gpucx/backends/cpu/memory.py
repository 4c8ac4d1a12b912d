"""How much memory this process may use, given the machine and any Linux control group (cgroup)."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil


@cache
def total_memory() -> int:
    """The machine's memory in bytes, or less in a container, a Slurm job or a systemd unit."""
    return usable_memory(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def usable_memory(membership_file: Path, cgroup_root: Path) -> int:
    """The machine's memory, capped by the cgroups that the file lists and by their ancestors."""
    limits = [psutil.virtual_memory().total]
    for path in _limit_files(membership_file, cgroup_root):
        with suppress(OSError, ValueError):  # the file is missing, or says "max" for no limit
            limits.append(int(path.read_text()))
    return min(limits)


def _limit_files(membership_file: Path, cgroup_root: Path) -> Iterator[Path]:
    if not membership_file.exists():
        return
    for line in membership_file.read_text().splitlines():
        _, controllers, group_name = line.split(":", 2)
        group = Path(group_name.lstrip("/"))
        for folder in group, *group.parents:
            if not controllers:  # cgroups version 2
                yield cgroup_root / folder / "memory.max"
            elif "memory" in controllers.split(","):  # version 1
                yield cgroup_root / "memory" / folder / "memory.limit_in_bytes"
