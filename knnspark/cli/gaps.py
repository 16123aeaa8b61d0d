"""The gaps that `impute` finds, the fills that it writes, and its list of the cells filled."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from knnspark.cli.summary import Counts, GapCounts
from knnspark.errors import DataError
from knnspark.spark.columns import quoted, resolve, same_names

_FRACTIONS = (T.FloatType(), T.DoubleType())


def is_gap(table: DataFrame, name: str) -> Column:
    cell = quoted(name)
    may_be_nan = resolve(table, name).dataType in _FRACTIONS
    return cell.isNull() | F.isnan(cell) if may_be_nan else cell.isNull()


def with_list_parsed(table: DataFrame, listed: str | None) -> DataFrame:
    """CSV holds the list of filled cells as JSON."""
    if not (listed and same_names(table, listed, table.columns)):
        return table
    field = resolve(table, listed)
    if field.dataType != T.StringType():
        return table
    text = quoted(field.name)
    names = F.from_json(text, "array<string>")
    for [odd] in table.where((F.trim(text) != "") & names.isNull()).select(text).take(1):
        raise DataError(
            f"Column {field.name!r} holds {odd[:60]!r}, which is not a list of filled cells. "
            "Give --filled-col another name."
        )
    return table.withColumn(field.name, names)


@dataclass(frozen=True)
class Filled:
    """Rows that have each column both as it was and as it is now."""

    rows: DataFrame
    outputs: dict[str, str]  # For each column as it was, the extra column that has it filled.

    def count(self) -> tuple[Counts, dict[str, GapCounts]]:
        before, after = (
            [is_gap(self.rows, name) for name in names]
            for names in (self.outputs, self.outputs.values())
        )
        [(rows, unfinished, gaps, left)] = self.rows.agg(
            F.count("*"),
            F.count_if(F.array_contains(F.array(*after), True)),
            F.array(*map(F.count_if, before)),
            F.array(*map(F.count_if, after)),
        ).collect()
        columns = zip(self.outputs, gaps, left, strict=True)
        by_column = {name: GapCounts(gaps, gaps - left, left) for name, gaps, left in columns}
        return Counts(rows, rows, unfinished), by_column

    def written_to(self, targets: list[str], text_of: dict[str, str], decimal: str) -> DataFrame:
        """With the filled columns under these names. Those in `text_of` get their text back."""
        columns = {name: quoted(copy) for name, copy in text_of.items()}
        for (name, output), target in zip(self.outputs.items(), targets, strict=True):
            columns[target] = quoted(output)
            if name in text_of:
                fill = F.when(is_gap(self.rows, name), self._as_text(output, decimal))
                columns[target] = F.coalesce(fill, quoted(text_of[name]))
        return self.rows.withColumns(columns)

    def _as_text(self, name: str, decimal: str) -> Column:
        if self.rows.schema[name].dataType not in _FRACTIONS:
            return quoted(name).cast("string")
        # 15 digits, so that the mean of 43.9 and 43.94 is not written as 43.919999999999995.
        rounded = F.when(quoted(name).isNotNull(), F.format_string("%.15g", quoted(name)))
        return F.translate(rounded.cast("double").cast("string"), ".", decimal)
