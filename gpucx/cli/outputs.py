"""Output files: refused before the work if they cannot be written, and written all or nothing."""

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
    """The files that a command will write."""

    paths: Sequence[Path]
    inputs: Sequence[str | Path]
    force: bool

    def __post_init__(self) -> None:
        self._check()

    @contextmanager
    def writing(self) -> Iterator[list[Path]]:
        """Scratch paths, which become the outputs only once every one of them is written."""
        self._check()  # again, because the work may have taken hours
        with progress_bars(True), ExitStack() as stack:
            yield [stack.enter_context(atomic_path(path)) for path in self.paths]
            stop_if_interrupted()
            if not self.force:
                self._claim()

    def _claim(self) -> None:
        """Create the outputs, which only one of two commands that finish together can do."""
        with ExitStack() as undo:
            for path in self.paths:
                real = Path(os.path.realpath(path))
                try:
                    real.touch(exist_ok=False)
                except FileExistsError:
                    raise _exists(path) from None
                undo.callback(real.unlink)
            undo.pop_all()

    def _check(self) -> None:
        if len({os.path.realpath(path) for path in self.paths}) < len(self.paths):
            raise ValueError(f"{self.paths[0]} is named for two outputs.")
        inputs = [Path(name) for name in self.inputs if Path(name).exists()]
        for path in self.paths:
            check_destination(path)
            if path.exists() and any(map(path.samefile, inputs)):
                raise ValueError(f"{path} is an input, so it is never replaced. Use another name.")
            if path.suffix.lower() == ".parquet" and any(
                folder.resolve() in path.resolve().parents for folder in inputs
            ):
                raise ValueError(f"{path} would be read as part of the input folder. Use another.")
            if path.exists() and not self.force:
                raise _exists(path)


def _exists(path: Path) -> FileExistsError:
    return FileExistsError(f"{path} exists. Use --force to replace it.")
