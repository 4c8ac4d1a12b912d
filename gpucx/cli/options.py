"""The options that several commands share.

Related options are the fields of a dataclass, which a command takes as one parameter.
`expand_option_groups` presents those fields to Typer as separate options.
"""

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

Json = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The seed for every random choice.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a report, as one HTML file.")
]
Scale = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How to scale numbers: auto (min-max, with extreme values compressed), minmax, "
        "standard or none.",
    ),
]


def metric_option(default: str) -> Any:
    """``--metric``, with a description of the command's default."""
    help = f"The distance: euclidean, manhattan or cosine. Default: {default}."
    return typer.Option(metavar="NAME", help=help, show_default=False)


def parse_scale(name: str) -> str | None:
    """The library's value for ``--scale``."""
    name = find_name(name, ["auto", "minmax", "standard", "none"], "scale")
    return None if name == "none" else name


def parse_metric(name: str) -> str:
    """The library's value for ``--metric``."""
    return find_name(name, ["euclidean", "manhattan", "cosine"], "metric")


def output_option(help: str) -> Any:
    """``--output``, with a command's own help."""
    return typer.Option("--output", "-o", metavar="FILE", help=help)


def _reading_option(metavar: str | None, help: str, *names: str) -> Any:
    """An option that the help lists under "Reading the file"."""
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
        str | None,
        _reading_option(
            "COLUMN",
            "The column to predict. Default: the one that the file declares, else the last.",
        ),
    ] = None
    labels: Annotated[
        str | None, _reading_option("FILE", "The file of labels for a .npy matrix.")
    ] = None
    ignore: Annotated[
        list[str] | None, _reading_option("COLUMN", "Do not learn from this column.")
    ] = None
    keep: Annotated[
        list[str] | None,
        _reading_option("COLUMN", "Learn from this column although it looks like an identifier."),
    ] = None
    nominal: Annotated[
        list[str] | None, _reading_option("COLUMN", "Read this column as categories.")
    ] = None
    missing: Annotated[
        list[str] | None, _reading_option("TEXT", "Read this text as a missing value.")
    ] = None
    header: Annotated[
        int | None, _reading_option("LINE", "The line with the column names; 0 if there is none.")
    ] = None
    delimiter: Annotated[
        str | None, _reading_option("CHAR", "The character between cells, or 'tab' or 'space'.")
    ] = None
    decimal: Annotated[str | None, _reading_option("CHAR", "The decimal mark: '.' or ','.")] = None
    match_case: Annotated[
        bool | None,
        _reading_option(None, "Whether 'Cat' and 'cat' differ.", "--match-case/--ignore-case"),
    ] = None
    sheet: Annotated[
        str | None,
        _reading_option("NAME", "The sheet to read from a workbook."),
    ] = None
    encoding: Annotated[str, _reading_option("NAME", "The encoding of a text file.")] = "utf-8"

    @property
    def paths(self) -> list[str]:
        """The files that are read, and so must never be written."""
        return [self.data, *filter(None, [self.labels])]

    def options(self) -> "Options":
        """These options in the form that the file readers take."""
        from gpucx.io.cells import Options

        given = {name: value for name, value in asdict(self).items() if value is not None}
        del given["data"]
        return Options(**given)

    def load(self) -> "LoadedFile":
        """Read the labelled table."""
        from gpucx.io.table import load_table

        with progress_bars(True):
            return load_table(self.data, self.options())

    def load_reviewed(self, sheets: list[str] | None) -> tuple["LoadedFile", dict[str, Any]]:
        """Read the table, and correct its labels from any sheets that a person has filled in.

        Also returns the keyword arguments that tell the audit which rows were checked.
        """
        from gpucx.io.review import apply_sheets

        if not sheets:
            return self.load(), {}
        review = apply_sheets(self.load(), sheets)
        return review.file, {"verified": review.verified, "original": review.original}

    def load_like(self, file: "LoadedFile", path: str, *, labelled: bool) -> "LoadedFile":
        """Read another file with the same columns, categories and number format as `file`."""
        import numpy as np

        from gpucx.data.schema import Schema
        from gpucx.io.cells import Options
        from gpucx.io.table import load_for_model

        schema = Schema.infer(file.X)
        target = str(file.y.name)
        learned = schema.select(np.flatnonzero(schema.used))
        categories: dict[str, Any] = dict(zip(learned.names, learned.categories, strict=True))
        categories |= dict.fromkeys(file.text_names)  # None leaves a column as text
        with progress_bars(True):
            other = load_for_model(
                path, Options(), categories, target, file.y.unique(), file.reading
            )
        if labelled and not len(other.y):
            raise ValueError(f"{path}: It needs labels, in a column named {quoted(target)}.")
        return other

    def report_heading(self, file: "LoadedFile") -> dict[str, Any]:
        """A report's `title`, and its `notes` on how the file was read."""
        note = (
            f"The labels are in {quoted(file.y.name)}. "
            f"Row numbers count the file's {file.raw.unit}s from 1."
        )
        return {"title": Path(self.data).name, "notes": [note, *file.notes()]}

    def default_output(self, ending: str) -> Path:
        """The data file's name with this ending, in the current folder."""
        from gpucx.io.writing import bare_name

        return Path(bare_name(Path(self.data.removeprefix("demo:")).absolute()) + ending)


@dataclass
class ThresholdOptions:
    """When to predict the positive class, if there are two classes."""

    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PROBABILITY",
            help="With two classes, predict the positive one from this probability up.",
        ),
    ] = None
    cost: Annotated[
        str | None,
        typer.Option(
            metavar="MISSED:FALSE_ALARM",
            help="Set the threshold from the costs of the two kinds of error, as in 10:1.",
        ),
    ] = None
    positive: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The positive class. Default: 1, true or yes."),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for `analyze` and `train`."""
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
class BackendOptions:
    """Where the work runs."""

    backend: Annotated[
        str, typer.Option(metavar="NAME", help="Where to compute: auto, cpu or cuda.")
    ] = "auto"
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Compute on this Dask cluster.")
    ] = None

    @contextmanager
    def started(self) -> Iterator["BackendLike"]:
        """Yield the library's `backend` argument. An unusable backend fails before any reading."""
        from gpucx import backends

        if self.scheduler and self.backend != "auto":
            raise ValueError("Give --backend or --scheduler, not both: each worker picks its own.")
        with ExitStack() as stack:
            stack.enter_context(announcing_compilation())
            if self.scheduler:
                yield stack.enter_context(closing(backends.DaskBackend(self.scheduler)))
            else:
                backends.choose(self.backend, work=0)  # only to raise an error if it is unusable
                yield self.backend


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that Typer sees the fields of each dataclass parameter as parameters.

    A parameter annotated ``Source | None`` is None when its required field is left out.
    """
    groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}  # each dataclass and its fields
    flat_parameters = []
    for name, parameter in inspect.signature(command).parameters.items():
        is_optional = isinstance(parameter.annotation, UnionType)
        group_type: Any = get_args(parameter.annotation)[0] if is_optional else parameter.annotation
        if not (is_dataclass(group_type) and isinstance(group_type, type)):
            flat_parameters.append(parameter)
            continue
        fields = list(inspect.signature(group_type).parameters.values())
        groups[name] = group_type, fields
        flat_parameters += [
            field.replace(default=None) if is_optional and _is_required(field) else field
            for field in fields
        ]

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        # Gather the separate options back into their dataclasses.
        for name, (group_type, fields) in groups.items():
            values = {field.name: arguments.pop(field.name) for field in fields}
            is_absent = any(_is_required(field) and values[field.name] is None for field in fields)
            arguments[name] = None if is_absent else group_type(**values)
        command(**arguments)

    # Keyword-only parameters may be required after ones that have defaults.
    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat_parameters]
    wrapper.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return wrapper


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty
