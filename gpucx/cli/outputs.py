"""Writing a command's output files safely.

The paths are checked before the work starts, so that a mistake costs no time. The files are written
under temporary names, and renamed only when all of them are complete.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpucx._utils.atomic import atomic_path, check_destination
from gpucx.cli.interrupts import stop_if_interrupted
from gpucx.progress import progress_bars


@dataclass
class Outputs:
    """The files that a command will write. Creating this checks that they may be written."""

    paths: Sequence[Path]
    inputs: Sequence[str | Path]  # which are never replaced
    force: bool  # whether other existing files may be

    def __post_init__(self) -> None:
        self._check()

    @contextmanager
    def writing(self) -> Iterator[list[Path]]:
        """Yield a temporary path for each output, and rename them all if the block succeeds."""
        self._check()  # again, because the work may have taken hours
        with progress_bars(True), ExitStack() as stack:
            yield [stack.enter_context(atomic_path(path)) for path in self.paths]
            stop_if_interrupted()
            if not self.force:
                self._reserve_paths()

    def _reserve_paths(self) -> None:
        """Create each output exclusively, so that two commands cannot overwrite each other."""
        with ExitStack() as undo:
            for path in self.paths:
                resolved = Path(os.path.realpath(path))
                try:
                    resolved.touch(exist_ok=False)
                except FileExistsError:
                    raise _exists_error(path) from None
                undo.callback(resolved.unlink)
            undo.pop_all()

    def _check(self) -> None:
        """Refuse a path that is given twice, is an input, or exists without ``--force``."""
        real_paths = [os.path.realpath(path) for path in self.paths]
        inputs = [Path(name) for name in self.inputs if Path(name).exists()]
        for path, real_path in zip(self.paths, real_paths, strict=True):
            if real_paths.count(real_path) > 1:
                raise ValueError(f"{path} is named for two outputs.")
            check_destination(path)
            if path.exists() and any(map(path.samefile, inputs)):
                raise ValueError(f"{path} is an input, so it is never replaced. Use another name.")
            is_parquet = path.suffix.lower() == ".parquet"
            if is_parquet and any(folder.resolve() in path.resolve().parents for folder in inputs):
                raise ValueError(
                    f"{path} would be read as part of the input folder. Write it elsewhere."
                )
            if path.exists() and not self.force:
                raise _exists_error(path)


def _exists_error(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} exists. Use --force to replace it.")
