"""Spark expressions that hash ids, groups and whole rows to a long."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from knnspark.errors import DataError
from knnspark.spark.columns import quoted, resolve

_PLAIN = (T.NumericType, T.StringType, T.BinaryType, T.BooleanType, T.DateType, T.TimestampType)


def is_plain(kind: T.DataType) -> bool:
    """Whether values of this type can be compared, sorted and hashed as they are."""
    return isinstance(kind, (*_PLAIN, T.TimestampNTZType))


def hashed(fields: Sequence[T.StructField], seed: int) -> Column:
    """Equal values hash alike, and null is a value like any other."""
    parts = [F.lit(seed).cast("long")]
    for field in fields:
        # xxhash64 skips a null, which would make (null, 1) the same as (1, null).
        parts += [quoted(field.name).isNull(), _canonical(field)]
    return F.xxhash64(*parts)


def hashed_like(queries: DataFrame, stored: Sequence[T.StructField], seed: int) -> Column:
    """Hash the queries' columns of the same names, so that they match the stored ones."""
    fields = [resolve(queries, field.name) for field in stored]
    for ours, theirs in zip(fields, stored, strict=True):
        families = {_family(field.dataType) for field in (ours, theirs)} - {"void"}
        if len(families) > 1:
            raise DataError(
                f"Column {ours.name!r} is {ours.dataType.simpleString()} in the queries, but "
                f"{theirs.dataType.simpleString()} in the stored rows. Cast one to the other."
            )
    return hashed(fields, seed)


def _family(kind: T.DataType) -> str:
    if isinstance(kind, T.IntegralType):
        return "long"
    if isinstance(kind, T.FloatType | T.DoubleType):
        return "double"
    return "string" if isinstance(kind, T.StringType) else kind.simpleString()


def _canonical(field: T.StructField) -> Column:
    column = quoted(field.name)
    if field.dataType == T.NullType():
        return column
    if not is_plain(field.dataType):
        return F.to_json(F.struct(column.alias("value")))
    return column.cast(_family(field.dataType))
