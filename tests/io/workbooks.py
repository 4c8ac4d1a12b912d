"""The smallest writers of the workbook formats that the tests read."""

import struct
from xml.sax.saxutils import escape
from zipfile import ZipFile

import openpyxl
import xlwt

_OASIS = "urn:oasis:names:tc:opendocument:xmlns"


def xlsx(path, rows, merged=(), **earlier_sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, own in {**earlier_sheets, "data": rows}.items():
        sheet = book.create_sheet(title)
        for row in own:
            sheet.append(row)
    for span in merged:
        sheet.merge_cells(span)
    book.save(path)
    return path


def rezipped(path, change):
    """The same archive, after `change(name, text)` has given each member a new name and text."""
    with ZipFile(path) as old:
        members = [change(name, old.read(name).decode()) for name in old.namelist()]
    with ZipFile(path, "w") as new:
        for member in members:
            new.writestr(*member)
    return path


def ods(path, rows, attributes=None):
    """`attributes` are those of some cells, by row and column from 0."""

    def cell(value, place):
        start = f"<table:table-cell {(attributes or {}).get(place, '')}"
        if value is None:
            return f"{start}/>"
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{escape(str(value))}</text:p>"
        return f'{start} office:value-type="{kind}">{text}</table:table-cell>'

    lines = ("".join(cell(v, (r, c)) for c, v in enumerate(row)) for r, row in enumerate(rows))
    body = "".join(f"<table:table-row>{line}</table:table-row>" for line in lines)
    spaces = " ".join(f'xmlns:{name}="{_OASIS}:{name}:1.0"' for name in ("office", "table", "text"))
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return path


def xlsb(path, rows):
    def record(kind, data=b""):
        start = bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])
        return start + bytes([len(data)]) + data

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + record(145)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        for column, value in enumerate(row):
            place = struct.pack("<I4x", column)
            if isinstance(value, str):
                sheet += record(6, place + text(value))
            elif value is not None:
                sheet += record(5, place + struct.pack("<d", value))
    book = record(156, bytes(8) + text("rId1") + text("data")) + record(144) + record(157)
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with ZipFile(path, "w") as archive:
        archive.writestr(
            "_rels/.rels", link.format("a", kind + "officeDocument", "xl/workbook.bin")
        )
        archive.writestr("xl/workbook.bin", book)
        archive.writestr(
            "xl/_rels/workbook.bin.rels",
            link.format("rId1", kind + "worksheet", "worksheets/s.bin"),
        )
        archive.writestr("xl/worksheets/s.bin", sheet + record(146) + record(130))
    return path


def xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for number, row in enumerate(rows):
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    book.save(path)
    return path
