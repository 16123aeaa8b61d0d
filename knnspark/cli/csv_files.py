"""CSV files as a table of text, with each file's columns matched by name."""

import csv
import io
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from knnspark.cli.cells import FAULT, TextOptions
from knnspark.cli.places import Place
from knnspark.errors import DataError
from knnspark.spark.columns import quoted

_HEAD_BYTES = 128 * 1024  # the most that the csv module takes in one cell
_TASK_BYTES = 8 * 1024 * 1024
_DELIMITERS = ",;\t|"
_RAGGED = "_knnspark_ragged"
_CHARSET_ADVICE = "Save it as CSV in UTF-8, or give --charset, such as windows-1252 or utf-16."


@dataclass(frozen=True)
class Layout:
    """What the top of a file says about the rest."""

    header: tuple[str, ...]
    delimiter: str
    padded: bool
    line_end: str | None  # None leaves it to Spark, which goes by the first line


def read_csv(
    spark: SparkSession,
    files: list[Place],
    base: Place,
    text: TextOptions,
    wanted: Sequence[str],
    optional: Sequence[str],
) -> tuple[DataFrame, set[str]]:
    """The rows, with a FAULT column that says what is wrong with each, and the delimiters used."""
    groups = defaultdict(list)
    for file in files:
        if layout := sniff(file, text, wanted):
            groups[layout].append(file)
    if not groups:
        return spark.range(0).select(), set()
    _require_same_columns(groups, optional)
    tables = [_read_alike(spark, alike, base, layout, text) for layout, alike in groups.items()]
    table = reduce(lambda some, more: some.unionByName(more, bool(optional)), tables)
    # Quoted cells may hold line breaks, so one task reads a whole file. The search needs more.
    tasks = sum(file.size() for file in files) // _TASK_BYTES
    table = table.repartition(tasks) if tasks > len(files) else table
    return table, {layout.delimiter for layout in groups}


def sniff(file: Place, text: TextOptions, wanted: Sequence[str] = ()) -> Layout | None:
    """None for an empty file."""
    charset = text.charset or "UTF-8"
    head = _head(file, charset).removeprefix("\ufeff")
    line_end = "\n" if "\n" in head and not head.startswith("\r") else None
    head = head.lstrip("\r\n")
    if not head.strip():
        return None
    lines = head.splitlines()
    if "\0" in lines[0] or "\ufffd" in lines[0]:
        raise DataError(f"{file.name} is not {charset} text. {_CHARSET_ADVICE}")
    # A header that is well down the file, or missing, is better named than guessed at.
    if wanted and not any(_mentions(lines[0], name) for name in wanted):
        for line in lines[1:]:
            if all(_mentions(line, name) for name in wanted) and lines[0].count('"') % 2 == 0:
                raise DataError(
                    f"{file.name} starts with {lines[0][:60]!r}, not with the column names. "
                    "Delete the title rows above them."
                )
    try:
        # The header alone, because decimal commas and prose in the rows mislead the sniffer.
        dialect = csv.Sniffer().sniff(lines[0], text.delimiter or _DELIMITERS)
        delimiter, padded = dialect.delimiter, bool(dialect.skipinitialspace)
    except csv.Error:
        delimiter, padded = text.delimiter or ",", False
    rows = csv.reader(io.StringIO(head, newline=None), delimiter=delimiter, skipinitialspace=True)
    header = tuple(name.strip() for name in next(rows))
    for name, count in Counter(header).items():
        if name and count > 1:
            raise DataError(
                f"The first row of {file.name} has {name!r} {count} times. "
                "It must hold the column names, each once."
            )
    return Layout(header, delimiter, padded, line_end)


def _head(file: Place, charset: str) -> str:
    data = file.read(_HEAD_BYTES)
    try:
        if file.name.endswith(".gz"):
            data = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, _HEAD_BYTES)
        return data.decode(charset, errors="replace")
    except (zlib.error, LookupError) as error:
        raise DataError(f"Can't decode {file.name}: {error}.") from None


def _mentions(line: str, name: str) -> bool:
    cell = rf"(^|[{_DELIMITERS}])[\s\"]*{re.escape(name)}[\s\"]*($|[{_DELIMITERS}])"
    return bool(re.search(cell, line, re.IGNORECASE))


def _require_same_columns(groups: dict[Layout, list[Place]], optional: Sequence[str]) -> None:
    (first, [first_file, *_]), *others = groups.items()
    for layout, [file, *_] in others:
        if odd := sorted((set(first.header) ^ set(layout.header)) - {"", *optional}):
            raise DataError(
                f"{first_file} and {file} have different columns: "
                f"only one has {', '.join(map(repr, odd[:10]))}."
            )


def _read_alike(
    spark: SparkSession, files: list[Place], base: Place, layout: Layout, text: TextOptions
) -> DataFrame:
    positions = [f"_knnspark_{position}" for position in range(len(layout.header))]
    # Declared as text, or Spark would turn the folder store=00123 into a number.
    keys = [key for key in base.partition_keys(files[0]) if key not in layout.header]
    schema = StructType([StructField(name, StringType()) for name in [*positions, _RAGGED, *keys]])
    reader = spark.read.option("basePath", base.uri) if keys else spark.read
    raw = reader.csv(
        [file.literal for file in files],
        schema,
        sep=layout.delimiter,
        lineSep=layout.line_end,
        encoding=text.charset,
        escape=text.escape,
        header=True,
        multiLine=True,
        ignoreLeadingWhiteSpace=layout.padded,
        unescapedQuoteHandling="RAISE_ERROR",
        columnNameOfCorruptRecord=_RAGGED,
    )
    # Lines are split at \n, so that one file may mix the line ends of Windows and Unix.
    last = F.regexp_replace(positions[-1], r"\r\z", "")
    raw = raw.withColumn(positions[-1], F.when(last != "", last))
    # Columns without a name are a spreadsheet's margin, or a row index.
    named = {name: cell for name, cell in zip(layout.header, positions, strict=True) if name}
    columns = {name: F.col(cell) for name, cell in named.items()} | {k: quoted(k) for k in keys}
    if text.null:
        columns = {name: F.when(~cell.isin(*text.null), cell) for name, cell in columns.items()}
    row = F.concat_ws(layout.delimiter, *named.values())
    return raw.where(F.concat_ws("", *named.values()).rlike(r"\S")).select(
        *(cell.alias(name) for name, cell in columns.items()),
        _fault(positions, row, layout, text).alias(FAULT),
    )


def _fault(cells: list[str], row: Column, layout: Layout, text: TextOptions) -> Column:
    shown = F.substring(F.regexp_extract(F.coalesce(_RAGGED, row), r"\S.*", 0), 1, 80)

    def the_row(complaint: str) -> Column:
        return F.concat(F.lit("The row '"), shown, F.lit(f"' {complaint}"))

    fault = F.when(
        F.col(_RAGGED).isNotNull(),
        the_row(
            f"does not have the header's {len(cells)} cells. "
            f"Mend or delete it, and quote any cell that holds {layout.delimiter!r}."
        ),
    )
    if len(cells) > 2:
        # A quote left open in the last column takes in the rows below without making a ragged row.
        mark = f"\\x{{{ord(layout.delimiter):x}}}"
        cell = rf"[^\r\n{mark}]*+"
        swallowed_rows = rf"^[^\r\n]*+(?:[\r\n]++{cell}(?:{mark}{cell}){{{len(cells) - 1}}})++\s*\z"
        open_quote = the_row("has a quote that is not closed.")
        fault = fault.when(F.col(cells[-1]).rlike(swallowed_rows), open_quote)
    if not text.charset:
        fault = fault.when(row.contains("\ufffd"), the_row(f"is not UTF-8. {_CHARSET_ADVICE}"))
    return fault
