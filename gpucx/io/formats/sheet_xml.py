"""Reading from the XML inside a workbook what calamine does not report.

For xlsx, that is number formats and formulas with no saved value. For ods, it is merged cells.
For both, it is the size of each sheet, which must be known before calamine allocates it.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

import numpy as np

from gpucx.backends.types import Indices
from gpucx.io.files import parsing_as

CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0

UNSAVED_FORMULA_PREFIX = "\ufdd0"  # a Unicode noncharacter, so no real text starts with it
# A cell <c> with a formula <f> and no value <v>. An empty value is valid if its type is "str".
# The groups are the namespace prefix, the cell's attributes, and the formula.
_UNSAVED_FORMULA = re.compile(
    rb'<((?:\w+:)?)c\b(?![^>]* t="str")([^>]*)>\s*<\1f\b[^>]*?(?:/>|>([^<]*)</\1f>)'
    rb"\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>"
)
_TAG_HAS_CONTENT = rb"(?=[^>/]*>)"  # the tag does not end in "/>"
_MAX_WASTED_CELLS = 10**6  # allocating this many empty cells is cheaper than rewriting the sheet
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class OriginalIndices(NamedTuple):
    """For a sheet whose empty rows and columns were removed, where the remaining ones were."""

    rows: Indices
    columns: Indices


def rewrite_xlsx(archive: ZipFile) -> tuple[BytesIO | None, dict[str, OriginalIndices]]:
    """Rewrite a workbook so that calamine reads it correctly and in little memory.

    calamine reads a formula with no saved value as an empty cell, so those become text. It also
    allocates every cell up to the farthest one, so a mostly empty sheet is compacted. Returns the
    copy, or None if nothing changed, and the original indices of each compacted sheet by title.
    """
    changed = {}
    original_indices = {}
    for title, member in _sheet_members(archive).items():
        xml = original = archive.read(member)
        if b"f>" in xml:
            xml = _UNSAVED_FORMULA.sub(_formula_as_text, xml)
        row_numbers = set(re.findall(rb' r="[A-Z]+(\d+)"' + _TAG_HAS_CONTENT, xml))
        column_letters = set(re.findall(rb' r="([A-Z]+)\d+"' + _TAG_HAS_CONTENT, xml))
        rows = sorted(int(number) - 1 for number in row_numbers)
        columns = sorted(_column_index(letters.decode()) for letters in column_letters)
        n_allocated = (rows[-1] + 1) * (columns[-1] + 1) if rows else 0
        if n_allocated > _MAX_WASTED_CELLS + 2 * len(rows) * len(columns):
            original_indices[title] = OriginalIndices(np.array(rows), np.array(columns))
            xml = _compact(xml, rows, columns)
        if xml != original:
            changed[member] = xml
    if not changed:
        return None, original_indices
    copy = BytesIO()
    with ZipFile(copy, "w") as new_archive:
        for member in archive.namelist():
            new_archive.writestr(member, changed.get(member) or archive.read(member))
    copy.seek(0)
    return copy, original_indices


def read_number_formats(
    content: bytes, title: str, name_by_column: dict[int, str]
) -> dict[tuple[str, int], str]:
    """An xlsx sheet's formats other than "General", by column name and row number."""
    from openpyxl.styles.numbers import BUILTIN_FORMATS  # slow to import

    if not content.startswith(b"PK"):  # not a zip archive, so an xls file
        return {}
    with parsing_as("a workbook"), ZipFile(BytesIO(content)) as archive:
        styles = _parse_member(archive, "styles.xml")
        format_by_id = BUILTIN_FORMATS | {
            int(custom.attrib["numFmtId"]): custom.get("formatCode")
            for custom in styles.iterfind("{*}numFmts/*")
        }
        format_by_style = {
            str(index): code
            for index, style in enumerate(styles.iterfind("{*}cellXfs/*"))
            if (code := format_by_id.get(int(style.get("numFmtId", 0)), "General")) != "General"
        }
        if not format_by_style:
            return {}
        sheet = archive.open(_sheet_members(archive)[title])
        return {
            (name_by_column[column], row_number): code
            for row_number, column, cell in _iter_cells(sheet)
            if column in name_by_column and (code := format_by_style.get(cell.get("s", "0")))
        }


def scan_ods(archive: ZipFile) -> tuple[dict[str, list[CellRange]], int]:
    """The merged cells of each sheet, and the total number of cells that calamine will allocate."""

    def count(element: Element, attribute: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{attribute}", 1))

    merged_by_sheet = {}
    merged: list[CellRange] = []
    n_cells = row = height = width = 0
    for _, element in iterparse(archive.open("content.xml")):  # yields an element at its end tag
        if element.tag == f"{_ODS_TABLE}table":
            merged_by_sheet[element.attrib[f"{_ODS_TABLE}name"]] = merged
            n_cells += height * width
            merged = []
            row = height = width = 0
        elif element.tag == f"{_ODS_TABLE}table-row":
            column = 0
            for cell in element:
                last_row = row + count(cell, "rows-spanned") - 1
                last_column = column + count(cell, "columns-spanned") - 1
                if (last_row, last_column) != (row, column):
                    merged.append(((row, column), (last_row, last_column)))
                column += count(cell, "columns-repeated")
                if len(cell):  # it has content
                    height = row + count(element, "rows-repeated")
                    width = max(width, column)
            row += count(element, "rows-repeated")
            element.clear()
    return merged_by_sheet, n_cells


def _iter_cells(sheet: IO[bytes]) -> Iterator[tuple[int, int, Element]]:
    """Each cell's row number, column index and element.

    The attribute "r" gives a position, such as "B7". A row or cell without it follows the last.
    """
    row_number = 0
    for _, row in iterparse(sheet):
        if row.tag.endswith("}row"):
            row_number = int(row.get("r", row_number + 1))
            column = -1
            for cell in row:
                column = _column_index(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                yield row_number, column, cell
            row.clear()


def _sheet_members(archive: ZipFile) -> dict[str, str]:
    """The archive member that holds each sheet's XML, by title. An xlsb file has none."""
    member_by_id = {}
    for relationship in _parse_member(archive, "workbook.xml.rels"):
        folder_and_name = "/".join(PurePosixPath(relationship.attrib["Target"]).parts[-2:])
        member_by_id[relationship.get("Id")] = _find_member(archive, folder_and_name)
    return {
        sheet.attrib["name"]: member
        for sheet in _parse_member(archive, "workbook.xml").iterfind("{*}sheets/*")
        for attribute, value in sheet.items()
        if attribute.endswith("}id") and (member := member_by_id.get(value))
    }


def _find_member(archive: ZipFile, ending: str) -> str | None:
    """The member whose path ends so. Some programs write paths with backslashes or capitals."""
    members = {"/" + name.replace("\\", "/").lower(): name for name in archive.namelist()}
    ending = "/" + ending.lower().lstrip("/")
    return next((name for path, name in members.items() if path.endswith(ending)), None)


def _parse_member(archive: ZipFile, ending: str) -> Element:
    member = _find_member(archive, ending)
    return fromstring(archive.read(member)) if member else Element("absent")


def _formula_as_text(cell: re.Match[bytes]) -> bytes:
    """Rewrite a match of `_UNSAVED_FORMULA` as a text cell that holds the marked formula."""
    prefix, attributes, formula = cell.groups(b"")
    attributes = b"".join(re.findall(rb' r="\w+"', attributes)) + b' t="str"'
    text = UNSAVED_FORMULA_PREFIX.encode() + b"=" + formula
    return b"<%bc%b><%bv>%b</%bv></%bc>" % (prefix, attributes, prefix, text, prefix, prefix)


def _compact(xml: bytes, rows: list[int], columns: list[int]) -> bytes:
    """Rewrite the cell references so that these rows and columns become adjacent."""
    from openpyxl.utils import get_column_letter  # slow to import

    new_number = {row + 1: number for number, row in enumerate(rows, 1)}
    new_letters = {column: get_column_letter(number) for number, column in enumerate(columns, 1)}

    def move(reference: re.Match[bytes]) -> bytes:
        letters = new_letters[_column_index(reference[1].decode())]
        return f' r="{letters}{new_number[int(reference[2])]}"'.encode()

    return re.sub(rb' r="([A-Z]+)(\d+)"' + _TAG_HAS_CONTENT, move, xml)


def _column_index(reference: str) -> int:
    """The column of "AB" or "AB12", from 0. openpyxl can do this too, but is slow to import."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
