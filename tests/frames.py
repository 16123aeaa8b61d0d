"""Small DataFrames for tests."""

import numpy as np
import pandas as pd

from knnspark import NearestNeighbors


def table(spark, schema, rows):
    return spark.createDataFrame(rows, schema).coalesce(1)


def points_table(spark, points, **columns):
    """`id`, a column x0, x1, ... for each dimension, and the given columns."""
    named = {f"x{j}": values for j, values in enumerate(np.asarray(points).T)}
    return spark.createDataFrame(pd.DataFrame({"id": range(len(points)), **named, **columns}))


def neighbors_of(queries, stored, plan, **params):
    """Each query's (id, distance) pairs, in the order of the queries' first column."""
    params = {"featuresCol": "x", "idCol": "id", "scaling": "none", "plan": plan} | params
    rows = NearestNeighbors(**params).fit(stored).transform(queries).collect()
    lists = [row.neighbors for row in sorted(rows, key=lambda row: row[0])]
    return [None if found is None else [tuple(one) for one in found] for found in lists]
