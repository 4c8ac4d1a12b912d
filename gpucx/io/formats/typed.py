"""Tables whose columns have types: Parquet files and folders, Feather, and the demo sets."""

import json
import re
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from gpucx._utils.memory import require_memory_to_build
from gpucx._utils.text import find_name, quoted, quoted_list
from gpucx.data.values.strings import as_text
from gpucx.io.cells import (
    NOT_INPUT,
    Options,
    RawTable,
    extension,
    numbered,
    parsing,
    signature,
    unique_names,
)

DEMOS = ["digits", "wine", "breast-cancer", "iris"]
PARQUET = ".parquet", ".parq", ".pq"
PARQUET_FILE = b"PAR1\x15"  # the magic number, and the start of a header
IPC_STREAM = b"\xff\xff\xff\xff"  # how Arrow's streaming format starts
_PART_NAME = re.compile(r"[^/]+=[^/]*/|part[-._]\d")


def read_parquet(path: Path, options: Options) -> RawTable:
    """A Parquet file's columns."""
    from pyarrow import parquet

    with parsing("Parquet"), parquet.ParquetFile(path) as file:
        require_memory_to_build((file.metadata.num_rows, file.metadata.num_columns), "The table")
        return _cells(file.read())


def read_parquet_folder(path: Path, options: Options) -> RawTable:
    """The parts as one table, with a column for each key in folder names such as ``year=2024``."""
    from pyarrow import dataset

    if any(any(path.glob(log)) for log in ("_delta_log", ".hoodie", "metadata/*.metadata.json")):
        raise ValueError(
            "It is a Delta, Hudi or Iceberg table, whose files also hold deleted rows. Export it "
            "as plain Parquet."
        )
    if not (parts := list(map(str, _parts(path)))):
        raise ValueError("It is a folder, but has no Parquet files.")
    with parsing("Parquet"):
        stored = [part.physical_schema for part in dataset.dataset(parts).get_fragments()]
        folders = "".join(f"{Path(part).parent.relative_to(path).as_posix()}/" for part in parts)
        pairs = [(unquote(key), value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", folders)]
        keys = [key for key in dict(pairs) if key not in stored[0].names]  # Polars stores them too
        # Arrow would read 007 and 07 as one number.
        padded = {key for key, value in pairs if re.match(r"0\d", value)}
        scan = partial(dataset.dataset, parts, partition_base_dir=str(path))
        if keys:
            guessed = scan(partitioning="hive").partitioning.schema
            fields = [one.with_type(pa.string()) if one.name in padded else one for one in guessed]
            scan = partial(
                scan, partitioning=dataset.partitioning(pa.schema(fields), flavor="hive")
            )
        # Arrow would take the first part's columns, and drop any that only later parts have.
        schema = pa.unify_schemas([*stored, scan().schema], promote_options="permissive")
        whole = scan(schema=schema)
        require_memory_to_build((whole.count_rows(), len(schema)), "The table")
        table = whole.to_table()
        # pandas records where the keys stood. Other programs show them last.
        order = [name for name in _pandas_types(table) if name in schema.names]
        ordered = len(order) == len(schema)
        cells = _cells(table.select(order) if ordered else table)
    if keys and not (ordered or options.target):
        cells.notes.append(
            f"The names of the folders give the last columns, {quoted_list(keys)}. If the labels are "
            f"not in {quoted(keys[-1])}, use --target."
        )
    everywhere = set(schema.names).intersection(*(part.names for part in stored)).union(keys)
    if lacking := [name for name in schema.names if name not in everywhere]:
        cells.notes.append(
            f"Some of its files lack {quoted_list(lacking)}, so those cells are missing."
        )
    return cells


def is_data_set(folder: Path) -> bool:
    """Whether its names show that a folder's Parquet files are parts of one table."""
    parts = [part.relative_to(folder).as_posix() for part in _parts(folder)]
    marked = extension(folder) in PARQUET or (folder / "_SUCCESS").exists()
    return bool(parts) and (marked or all(map(_PART_NAME.match, parts)))


def _parts(folder: Path) -> list[Path]:
    """The files of a data set, without Spark's _SUCCESS, .crc files and the like."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return [
        folder / path
        for path in paths
        if not any(name[0] in "._" and "=" not in name for name in path.parts)
        # Hive gives its parts no extension, and a damaged part must not be passed over.
        and (signature(folder / path).startswith(PARQUET_FILE) or extension(path) in PARQUET)
    ]


def read_feather(path: Path, options: Options) -> RawTable:
    """Feather, or a stream of Arrow's batches as Hugging Face saves one."""
    from pyarrow import dataset, feather

    with parsing("Feather"):
        if signature(path).startswith(IPC_STREAM):
            table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        else:
            if signature(path).startswith(b"ARROW1"):  # which may be compressed
                found = dataset.dataset(path, format="feather")
                require_memory_to_build((found.count_rows(), len(found.schema)), "The table")
            table = feather.read_table(path)
        require_memory_to_build(table.shape, "The table")
        return _cells(table)


def read_demo(name: str) -> RawTable:
    """One of the data sets that scikit-learn installs."""
    from sklearn import datasets

    name = find_name(name, DEMOS, "demo set")
    data = getattr(datasets, f"load_{name.replace('-', '_')}")()
    columns = dict(zip(map(str, data.feature_names), data.data.T, strict=True))
    return numbered(pa.table({**columns, "class": data.target_names[data.target]}))


def _cells(table: pa.Table) -> RawTable:
    """Categories are nominal, and a pandas index is no feature."""
    table.validate(full=True)
    table = _without_hidden_labels(table)
    names = unique_names(table.column_names)
    titles = dict(zip(names, table.column_names, strict=True))
    columns = [as_text(c) if pa.types.is_string_view(c.type) else c for c in table.columns]
    described = _pandas_types(table)  # Arrow brings back only text categories as such
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return numbered(
        pa.table(columns, names=names, metadata=table.schema.metadata),
        titles=titles,
        nominal={
            name
            for name, column in zip(names, columns, strict=True)
            if pa.types.is_dictionary(column.type) or described.get(titles[name]) == "categorical"
        },
        unused={name: NOT_INPUT for name in names if titles[name] in index},
    )


def _pandas_types(table: pa.Table) -> dict[str, str]:
    columns = (table.schema.pandas_metadata or {}).get("columns", [])
    return {column["field_name"]: column["pandas_type"] for column in columns}


def _without_hidden_labels(table: pa.Table) -> pa.Table:
    """Hugging Face numbers the classes of a `ClassLabel` from 0, and writes -1 for no label."""
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features") or {}
    for at, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        match features.get(field.name):
            case {"_type": "ClassLabel"} if pa.types.is_signed_integer(field.type):
                labels = pc.if_else(pc.equal(column, -1), None, column)
                table = table.set_column(at, field.with_nullable(True), labels)
    return table
