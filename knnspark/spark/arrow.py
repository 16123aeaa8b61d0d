"""Moving tables between Spark and Arrow, the same on every supported Spark."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema


def collect(table: DataFrame) -> pa.Table:
    if hasattr(type(table), "toArrow"):
        return table.toArrow()
    # Spark 3.5 has the same call under private names, one for Connect and one for classic.
    if hasattr(type(table), "_to_table"):
        return table._to_table()[0]
    batches = table._collect_as_arrow()
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(table.schema))
