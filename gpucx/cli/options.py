"""The groups of options that several commands share."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from gpucx._utils.text import find_name, quoted
from gpucx.cli.printing import announcing_compilation
from gpucx.progress import progress_bars

if TYPE_CHECKING:
    from gpucx.backends import BackendLike
    from gpucx.io.cells import Options
    from gpucx.io.table import LoadedFile

Json = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds every random choice.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a self-contained HTML page.")
]
Scale = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How to scale numbers: auto (min-max, with wild values compressed), minmax, standard "
        "or none.",
    ),
]


def metric_option(default: str) -> Any:
    """``--metric``, with what a command uses without it."""
    help = f"The distance: euclidean, manhattan or cosine. Default: {default}."
    return typer.Option(metavar="NAME", help=help, show_default=False)


def scale_named(name: str) -> str | None:
    """``--scale`` as the library takes it."""
    name = find_name(name, ["auto", "minmax", "standard", "none"], "scale")
    return None if name == "none" else name


def metric_named(name: str) -> str:
    """``--metric`` as the library takes it."""
    return find_name(name, ["euclidean", "manhattan", "cosine"], "metric")


def output_option(help: str) -> Any:
    """``--output``, with a command's own help."""
    return typer.Option("--output", "-o", metavar="FILE", help=help)


def _reading(metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading the file")


Reviewed = Annotated[
    list[str] | None,
    typer.Option(metavar="FILE", help="A sheet from audit --review, with true_label filled in."),
]


@dataclass
class Source:
    """A data file, and how to read it."""

    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A CSV, TSV, Parquet, Feather, Excel, ods, npz, npy, mat, ARFF, KEEL or LIBSVM "
            "file, a Parquet folder, or demo:digits, demo:wine, demo:breast-cancer or demo:iris.",
        ),
    ]
    target: Annotated[
        str | None, _reading("COLUMN", "The labels. Default: the format's, else the last column.")
    ] = None
    labels: Annotated[str | None, _reading("FILE", "The labels of a .npy matrix.")] = None
    ignore: Annotated[list[str] | None, _reading("COLUMN", "Do not learn from it.")] = None
    keep: Annotated[
        list[str] | None, _reading("COLUMN", "Learn from it, though it looks like an identifier.")
    ] = None
    nominal: Annotated[list[str] | None, _reading("COLUMN", "Read it as categories.")] = None
    missing: Annotated[list[str] | None, _reading("TEXT", "This too means 'no value'.")] = None
    header: Annotated[int | None, _reading("LINE", "Where the column names are; 0 for none.")] = (
        None
    )
    delimiter: Annotated[
        str | None, _reading("CHAR", "What separates cells, 'tab' or 'space'.")
    ] = None
    decimal: Annotated[str | None, _reading("CHAR", "The decimal mark: '.' or ','.")] = None
    match_case: Annotated[
        bool | None, _reading(None, "Whether 'Cat' and 'cat' differ.", "--match-case/--ignore-case")
    ] = None
    sheet: Annotated[str | None, _reading("NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[str, _reading("NAME", "The encoding of text.")] = "utf-8"

    @property
    def paths(self) -> list[str]:
        """The files that are read, and so must never be written."""
        return [self.data, *filter(None, [self.labels])]

    def options(self) -> "Options":
        """These options, as the readers take them."""
        from gpucx.io.cells import Options

        return Options(**{k: v for k, v in asdict(self).items() if k != "data" and v is not None})

    def load(self) -> "LoadedFile":
        """The labelled table."""
        from gpucx.io.table import load_table

        with progress_bars(True):
            return load_table(self.data, self.options())

    def load_reviewed(self, sheets: list[str] | None) -> tuple["LoadedFile", dict[str, Any]]:
        """The table with the sheets' corrections, and `audit`'s arguments on those."""
        from gpucx.io.review import apply_sheets

        if not sheets:
            return self.load(), {}
        found = apply_sheets(self.load(), sheets)
        return found.file, {"verified": found.verified, "original": found.original}

    def load_like(self, table: "LoadedFile", path: str, *, labelled: bool) -> "LoadedFile":
        """Another file's rows, in the columns of this one's table."""
        import numpy as np

        from gpucx.data.schema import Schema
        from gpucx.io.cells import Options
        from gpucx.io.table import load_for_model

        schema, target = Schema.of(table.X), str(table.y.name)
        learned = schema.select(np.flatnonzero(schema.learned))
        categories: dict[str, Any] = dict(zip(learned.names, learned.categories, strict=True))
        categories |= dict.fromkeys(table.text_names)
        with progress_bars(True):
            other = load_for_model(
                path, Options(), categories, target, table.y.unique(), table.reading
            )
        if labelled and not len(other.y):
            raise ValueError(f"{path}: It has no labels in a column {quoted(target)}.")
        return other

    def page_heading(self, table: "LoadedFile") -> dict[str, Any]:
        """A report's `title`, and its `notes` on how the file was read."""
        target, unit = quoted(table.y.name), table.cells.unit
        roles = f"The labels are in {target}. Row numbers count the file's {unit}s from 1."
        return {"title": Path(self.data).name, "notes": [roles, *table.notes()]}

    def named(self, ending: str) -> Path:
        """A default output: the data's own name with this ending, in the current folder."""
        from gpucx.io.writing import bare_name

        return Path(bare_name(Path(self.data.removeprefix("demo:")).absolute()) + ending)


@dataclass
class Decision:
    """Of two classes, when to predict the positive one."""

    threshold: Annotated[
        float | None,
        typer.Option(metavar="CHANCE", help="Of two classes, predict the positive one from here."),
    ] = None
    cost: Annotated[
        str | None,
        typer.Option(metavar="MISSED:FALSE_ALARM", help="Or use the threshold that costs least."),
    ] = None
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The positive class. Default: 1, true or yes."),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """As `analyze` takes them."""
        if self.cost is None:
            return asdict(self)
        try:
            missed, false_alarm = map(float, self.cost.split(":"))
        except ValueError:
            raise ValueError(
                f"--cost must be two numbers, such as 10:1, not {quoted(self.cost)}."
            ) from None
        return asdict(self) | {"cost": (missed, false_alarm)}


@dataclass
class Engine:
    """Where the work runs."""

    backend: Annotated[
        str, typer.Option(metavar="NAME", help="Where to compute: auto, cpu or cuda.")
    ] = "auto"
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compute on this Dask cluster.")
    ] = None

    @contextmanager
    def started(self) -> Iterator["BackendLike"]:
        """The backend to pass to the library. One that cannot run is refused before any reading."""
        from gpucx import backends

        if self.scheduler and self.backend != "auto":
            raise ValueError("Give --backend or --scheduler, not both: each worker picks its own.")
        with ExitStack() as stack:
            stack.enter_context(announcing_compilation())
            if self.scheduler:
                yield stack.enter_context(closing(backends.DaskBackend(self.scheduler)))
            else:
                backends.choose(self.backend, work=0)
                yield self.backend


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as if they were the command's own.

    A parameter annotated ``Source | None`` is None when its required field is left out.
    """
    groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}
    flat = []
    for name, parameter in inspect.signature(command).parameters.items():
        optional = isinstance(parameter.annotation, UnionType)
        kind: Any = get_args(parameter.annotation)[0] if optional else parameter.annotation
        if is_dataclass(kind) and isinstance(kind, type):
            fields = list(inspect.signature(kind).parameters.values())
            groups[name] = kind, fields
            flat += [
                f.replace(default=None) if optional and f.default is f.empty else f for f in fields
            ]
        else:
            flat.append(parameter)

    @wraps(command)
    def grouped(**given: Any) -> None:
        for name, (kind, fields) in groups.items():
            values = {field.name: given.pop(field.name) for field in fields}
            absent = any(f.default is f.empty and values[f.name] is None for f in fields)
            given[name] = None if absent else kind(**values)
        command(**given)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    grouped.__signature__ = signature  # type: ignore[attr-defined]
    grouped.__annotations__ = {p.name: p.annotation for p in flat}
    return grouped
