"""What calamine does not tell of a workbook, from the XML inside an xlsx or ods file."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

import numpy as np

from gpucx.backends.protocol import Indices
from gpucx.io.cells import parsing

Span = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, as row and column from 0

UNSAVED_MARK = "\ufdd0"  # a code that no text has; it is put before a formula with no saved value
_UNSAVED = re.compile(
    rb'<((?:\w+:)?)c\b(?![^>]* t="str")([^>]*)>\s*<\1f\b[^>]*?(?:/>|>([^<]*)</\1f>)'
    rb"\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>"
)
_FILLED = rb"(?=[^>/]*>)"  # the rest of a tag that is not closed at once
_SMALL_RANGE = 10**6  # cells
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Packing(NamedTuple):
    """Where the rows and columns of a sheet stood, from 0, before its gaps were closed."""

    rows: Indices
    columns: Indices


def prepare_xlsx(archive: ZipFile) -> tuple[BytesIO | None, dict[str, Packing]]:
    """A copy for calamine to read, if it needs one, and the packing of any sheets in that.

    It reads a formula with no saved value as an empty cell, so those become text. And it allocates
    every cell up to the farthest, so a sheet with stray cells loses its empty rows and columns.
    """
    changed, packings = {}, {}
    for title, part in _sheet_parts(archive).items():
        xml = original = archive.read(part)
        if b"f>" in xml:
            xml = _UNSAVED.sub(_formula_as_text, xml)
        letters = {*re.findall(rb' r="([A-Z]+)\d+"' + _FILLED, xml)}
        numbers = {*re.findall(rb' r="[A-Z]+(\d+)"' + _FILLED, xml)}
        rows = sorted(int(number) - 1 for number in numbers)
        columns = sorted(_column(own.decode()) for own in letters)
        if rows and (rows[-1] + 1) * (columns[-1] + 1) > _SMALL_RANGE + 2 * len(rows) * len(
            columns
        ):
            packings[title] = Packing(np.array(rows), np.array(columns))
            xml = _packed(xml, rows, columns)
        if xml != original:
            changed[part] = xml
    if not changed:
        return None, packings
    with ZipFile(copy := BytesIO(), "w") as written:
        for name in archive.namelist():
            written.writestr(name, changed.get(name) or archive.read(name))
    copy.seek(0)
    return copy, packings


def number_formats(content: bytes, title: str, names: dict[int, str]) -> dict[tuple[str, int], str]:
    """The number formats in these columns of an xlsx sheet, by name and row number."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS  # slow to import

    if not content.startswith(b"PK"):
        return {}
    with parsing("a workbook"), ZipFile(BytesIO(content)) as archive:
        styles = _part(archive, "styles.xml")
        own = styles.iterfind("{*}numFmts/*")
        codes = BUILTIN_FORMATS | {
            int(one.attrib["numFmtId"]): one.get("formatCode") for one in own
        }
        by_style = {
            str(at): code
            for at, style in enumerate(styles.iterfind("{*}cellXfs/*"))
            if (code := codes.get(int(style.get("numFmtId", 0)), "General")) != "General"
        }
        cells = _cells(archive.open(_sheet_parts(archive)[title])) if by_style else ()
        return {
            (names[column], number): code
            for number, column, cell in cells
            if column in names and (code := by_style.get(cell.get("s", "0")))
        }


def survey_ods(archive: ZipFile) -> tuple[dict[str, list[Span]], int]:
    """The merged cells of each sheet, and how many cells all their ranges have."""
    merged: dict[str, list[Span]] = {}
    spans: list[Span] = []
    area = row = height = width = 0
    for _, element in iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table":
            merged[element.attrib[f"{_TABLE}name"]] = spans
            area += height * width
            spans = []
            row = height = width = 0
        elif element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element:
                end = row + _count(cell, "rows-spanned"), column + _count(cell, "columns-spanned")
                if end != (row + 1, column + 1):
                    spans.append(((row, column), (end[0] - 1, end[1] - 1)))
                column += _count(cell, "columns-repeated")
                if len(cell):
                    height = row + _count(element, "rows-repeated")
                    width = max(width, column)
            row += _count(element, "rows-repeated")
            element.clear()
    return merged, area


def _cells(sheet: IO[bytes]) -> Iterator[tuple[int, int, Element]]:
    """Each cell with its row's number and its column. One that states no place follows the last."""
    number = 0
    for _, row in iterparse(sheet):
        if row.tag.endswith("}row"):
            number = int(row.get("r", number + 1))
            column = -1
            for cell in row:
                column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                yield number, column, cell
            row.clear()


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _sheet_parts(archive: ZipFile) -> dict[str, str]:
    """The member that holds each sheet, by title. None do in an xlsb file."""
    targets = {
        link.get("Id"): _member(archive, "/".join(PurePosixPath(link.attrib["Target"]).parts[-2:]))
        for link in _part(archive, "workbook.xml.rels")
    }
    return {
        sheet.attrib["name"]: part
        for sheet in _part(archive, "workbook.xml").iterfind("{*}sheets/*")
        for key, link in sheet.items()
        if key.endswith("}id") and (part := targets.get(link))
    }


def _member(archive: ZipFile, ending: str) -> str | None:
    """Some programs write these names with backslashes or capitals."""
    spelled = {"/" + name.replace("\\", "/").lower(): name for name in archive.namelist()}
    ending = "/" + ending.lower().lstrip("/")
    return next((name for plain, name in spelled.items() if plain.endswith(ending)), None)


def _part(archive: ZipFile, ending: str) -> Element:
    name = _member(archive, ending)
    return fromstring(archive.read(name)) if name else Element("absent")


def _formula_as_text(cell: re.Match[bytes]) -> bytes:
    prefix, attributes, formula = cell.groups(b"")
    start = b"".join(re.findall(rb' r="\w+"', attributes)) + b' t="str"'
    text = UNSAVED_MARK.encode() + b"=" + formula
    return b"<%bc%b><%bv>%b</%bv></%bc>" % (prefix, start, prefix, text, prefix, prefix)


def _packed(xml: bytes, rows: list[int], columns: list[int]) -> bytes:
    from openpyxl.utils import get_column_letter  # slow to import

    numbers = {row + 1: at for at, row in enumerate(rows, 1)}
    letters = {column: get_column_letter(at) for at, column in enumerate(columns, 1)}

    def moved(cell: re.Match[bytes]) -> bytes:
        return f' r="{letters[_column(cell[1].decode())]}{numbers[int(cell[2])]}"'.encode()

    return re.sub(rb' r="([A-Z]+)(\d+)"' + _FILLED, moved, xml)


def _column(reference: str) -> int:
    """The column of "AB" or "AB12", from 0."""
    letters = reversed(reference.rstrip("0123456789"))
    return sum((ord(letter) - ord("@")) * 26**at for at, letter in enumerate(letters)) - 1
