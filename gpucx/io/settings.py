"""The sample sizes, thresholds and limits that decide how a file is read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadSettings:
    """Users cannot change these. They override a wrong guess with an option such as --header."""

    # The layout is inferred from a sample, so that its cost does not grow with the file.
    format_sample_lines: int = 20  # a LIBSVM row of zeros has no index:value pair to show
    layout_sample_rows: int = 300  # enough for data to outnumber titles and comments
    header_search_rows: int = 40  # titles are rarely longer than a screen
    header_edge_columns: int = 20  # compared at each end of a row; ids and labels are at the ends
    delimiter_sample_cells: int = 40  # of each row, searched for other delimiters
    comment_sample_rows: int = 30  # from which a line that starts with # is told from a row
    # Columns beyond a blank one are a summary if they end within this share of the table's rows.
    max_summary_length_share: float = 0.75

    # Rows of units and of totals.
    min_rows_with_units_or_totals: int = 4  # fewer do not show what a row of data looks like
    units_sample_rows: int = 8
    units_sample_columns: int = 100

    # Choosing a workbook's sheet.
    sheet_sample_rows: int = 50
    min_sheet_size_share: float = 0.25  # of the fullest sheet's cells; a smaller one holds notes
    min_codebook_text_share: float = 0.75  # a sheet of numbers is data, whatever its title

    # A first column without a name gets a note if it holds long, nearly unique integers.
    min_serial_number: int = 10_000
    min_serial_distinct_share: float = 0.9

    # LIBSVM files are made dense, so a few large indices must not cost a column for each smaller
    # one. Unused indices are dropped if the file is wide and few of its indices are used.
    libsvm_wide_columns: int = 2000
    min_used_index_share: float = 0.5
    max_libsvm_columns: int = 200_000

    # Text is read in blocks of whole lines.
    min_block_chars: int = 2**20
    min_block_lines: int = 2000  # Arrow has a fixed cost for each column of each block
    max_line_chars: int = 2**26  # so that a file without line breaks cannot fill the memory
