"""Finding columns by name, by Spark's own case rule."""

from collections.abc import Iterable
from difflib import get_close_matches

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructField

from knnspark.errors import DataError


def quoted(name: str) -> Column:
    """The column of exactly this name, even if it has dots or backticks."""
    return F.col("`" + name.replace("`", "``") + "`")


def same_names(table: DataFrame, name: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that the table's session takes to be `name`."""
    alike = [other for other in names if other.lower() == name.lower()]
    if all(other == name for other in alike) or not _case_sensitive(table):
        return alike
    return [other for other in alike if other == name]


def resolve(table: DataFrame, name: str) -> StructField:
    names = table.schema.names
    found = same_names(table, name, names)
    if len(found) > 1:
        raise DataError(f"The table has {len(found)} columns named {name!r}. Rename or drop one.")
    if not found:
        close = get_close_matches(name, names, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(names[:30])}."
        raise DataError(f"The table has no column {name!r}. {hint}")
    return table.schema[found[0]]


def _case_sensitive(table: DataFrame) -> bool:
    # The default argument keeps this working where the setting is hidden, as on serverless.
    return str(table.sparkSession.conf.get("spark.sql.caseSensitive", "false")).lower() == "true"
