"""Measures the filling on cells whose values are known."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from knnspark.errors import DataError
from knnspark.spark import arrow, hashes
from knnspark.spark.columns import quoted, resolve
from knnspark.spark.features import Features
from knnspark.spark.imputing import Donors
from knnspark.spark.imputing.filling import Request


def errors(
    donors: Donors, table: DataFrame, names: Sequence[str], request: Request, rows: int
) -> pd.DataFrame:
    """Hide each known cell of a sample of rows in turn, and compare its fill with its value."""
    layout = donors.plan.summary.layout
    features = layout.features.found_in(table, names)
    fields = [resolve(table, name) for name in [*names, *(group.name for group in layout.groups)]]
    table = table.select(*map(quoted, dict.fromkeys(field.name for field in fields)))
    sample = table.orderBy(hashes.hashed(fields, layout.settings.seed)).limit(rows)
    answered = arrow.collect(donors.with_fills(sample, names, replace(request, hiding=True)))
    if len(answered) == 0:
        raise DataError("There are no rows to check the filling on.")

    truth = _points(donors, features, answered)
    fills = _points(donors, features, answered.select(list(request.outputs.values())))
    return pd.DataFrame(
        {
            "column": feature.name,
            **_compare(truth[:, j], fills[:, j], donors.typical.overall[j], j < features.width),
        }
        for feature, j in zip(features.columns, features.dimensions, strict=True)
    )


def _points(donors: Donors, features: Features, table: pa.Table) -> np.ndarray:
    return donors.plan.encoder.points(features.numbers(table), features.categories(table))


def _compare(truth: np.ndarray, fills: np.ndarray, typical: float, numeric: bool) -> dict:
    checked = ~np.isnan(fills)

    def error(guesses: np.ndarray | float) -> float:
        misses = (truth - guesses)[checked].astype(float)
        if len(misses) == 0:
            return np.nan
        return np.sqrt(np.mean(misses**2)) if numeric else np.mean(misses != 0)

    return {
        "cells": checked.sum(),
        "measure": "rmse" if numeric else "error rate",
        "error": error(fills),
        "meanError": error(typical),
    }
