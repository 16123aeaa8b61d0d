"""Takes the queries' own columns through Python and back, untouched.

Each row travels with its answer. Joining answers back by a generated id would mispair them
whenever the queries come out differently on a second read.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from knnspark.errors import DataError
from knnspark.spark.columns import quoted

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class Inputs:
    """What a task reads of the queries: some columns as they are, and some computed from them."""

    columns: Sequence[str]
    computed: dict[str, Column]


@dataclass(frozen=True)
class Packing:
    """Where things are in a packed table: the carried columns, then the computed inputs."""

    carried: int
    inputs: list[int]

    def inputs_of(self, table: pa.Table) -> pa.Table:
        return table.select(self.inputs)

    def carried_of(self, table: pa.Table) -> pa.Table:
        return table.select(range(self.carried))


class Carrier:
    def __init__(
        self, queries: DataFrame, inputs: Inputs, outputs: Sequence[T.StructField]
    ) -> None:
        self._fields = [*queries.schema.fields, *outputs]
        self._forms = [_travelling_form(field) for field in self._fields]
        names = queries.schema.names
        computed = list(inputs.computed)
        # Numbered names can't repeat or clash.
        numbered = [f"column{i}" for i in range(len(names))]
        table = queries.select("*", *inputs.computed.values()).toDF(*numbered, *computed)
        packed = [
            form.pack(F.col(n)).alias(n) for form, n in zip(self._forms, numbered, strict=False)
        ]
        self.packed = table.select(*packed, *computed)
        places = [*map(names.index, inputs.columns), *range(len(names), len(names) + len(computed))]
        self.packing = Packing(len(names), places)

    def finish(
        self, table: DataFrame, answer: Callable[[Batches], Iterator[pa.Table]]
    ) -> DataFrame:
        """Map `table` to the result. `answer` gives the carried columns, then the outputs."""
        names = [f"column{i}" for i in range(len(self._fields))]
        schema = T.StructType(
            [
                T.StructField(name, form.kind, field.nullable)
                for name, form, field in zip(names, self._forms, self._fields, strict=True)
            ]
        )

        def answer_in_batches(batches: Batches) -> Batches:
            for answered in answer(batches):
                yield from answered.rename_columns(names).to_batches()

        return table.mapInArrow(answer_in_batches, schema).select(
            *(
                form.unpack(quoted(name)).alias(field.name, metadata=field.metadata)
                for name, form, field in zip(names, self._forms, self._fields, strict=True)
            )
        )


@dataclass(frozen=True)
class _Form:
    kind: T.DataType
    pack: Callable[[Column], Column] = lambda column: column
    unpack: Callable[[Column], Column] = lambda column: column


def _travelling_form(field: T.StructField) -> _Form:
    kind = field.dataType
    if isinstance(kind, T.YearMonthIntervalType):
        return _Form(T.IntegerType(), lambda c: c.cast("int"), lambda c: c.cast(kind))
    if isinstance(kind, T.ArrayType) and kind.elementType == T.NullType():
        return _Form(
            T.IntegerType(),
            lambda c: F.when(c.isNotNull(), F.size(c)),
            lambda c: F.array_repeat(F.lit(None), c),
        )
    check_crosses_arrow([field])
    return _Form(kind)


def check_crosses_arrow(fields: Sequence[T.StructField]) -> None:
    for field in fields:
        if not _crosses_arrow(field.dataType):
            raise DataError(
                f"Column {field.name!r} is {field.dataType.simpleString()}, which Spark can't "
                "hand to Python. Cast it or drop it."
            )


def _crosses_arrow(kind: T.DataType) -> bool:
    if isinstance(kind, T.StructType):
        return all(_crosses_arrow(field.dataType) for field in kind)
    if isinstance(kind, T.ArrayType):
        return kind.elementType != T.NullType() and _crosses_arrow(kind.elementType)
    if isinstance(kind, T.MapType):
        return all(_crosses_arrow(T.ArrayType(part)) for part in (kind.keyType, kind.valueType))
    return not isinstance(kind, T.YearMonthIntervalType) and kind.simpleString() != "interval"
