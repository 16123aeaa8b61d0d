"""Finds the rows that can't be searched, and says what is wrong with them."""

import re

import numpy as np

from knnspark.core.tables import Points, is_sparse
from knnspark.errors import DataError
from knnspark.spark.features import Features

ADVICE = (
    'Mend such rows, or set handleInvalid to "keep" to leave them out or "impute" to fill gaps.'
)


def valid_rows(numbers: Points, features: Features, keep: bool, whose: str) -> np.ndarray:
    """Which rows have only finite features. Unless the others are to be kept, one is an error."""
    valid = np.ones(numbers.shape[0], bool)
    values = numbers.data if is_sparse(numbers) else numbers.ravel()
    if np.isfinite(values).all():
        return valid
    cells = np.flatnonzero(~np.isfinite(values))
    if is_sparse(numbers):
        rows, dimensions = (
            np.searchsorted(numbers.indptr, cells, "right") - 1,
            numbers.indices[cells],
        )
    else:
        rows, dimensions = np.divmod(cells, numbers.shape[1])
    if not keep:
        found = "an infinite value" if np.isinf(values[cells[0]]) else "a null or NaN"
        name = features.column_at(dimensions[0]).name
        raise DataError(f"Feature {name!r} has {found} in the {whose}. {ADVICE}")
    valid[rows] = False
    return valid


def refuse_infinity(numbers: np.ndarray, features: Features, whose: str) -> None:
    if len(dimensions := np.flatnonzero(np.isinf(numbers).any(axis=0))):
        raise DataError(
            f"Column {features.column_at(dimensions[0]).name!r} has an infinite value in the "
            f"{whose}. If it stands for a gap, make it null."
        )


def check_globe_columns(features: Features) -> None:
    if features.width != 2 or features.categorical:
        raise DataError(
            'metric="haversine" takes two numbers, latitude then longitude in degrees, '
            f"but the features are {features.names}."
        )
    first, last = (_words(features.names[i]) for i in (0, -1))
    swapped = first & {"lon", "lng", "long", "longitude"} or last & {"lat", "latitude"}
    if swapped and len(features.names) == 2:
        raise DataError(
            f'metric="haversine" takes latitude then longitude, but the features are '
            f"{features.names}. Swap them."
        )


def check_on_globe(numbers: np.ndarray, features: Features) -> None:
    for dimension, (role, limit) in enumerate([("latitude", 90), ("longitude", 180)]):
        if len(outside := numbers[np.abs(numbers[:, dimension]) > limit, dimension]):
            raise DataError(
                f"Feature {features.column_at(dimension).name!r} has the value {outside[0]}, but a "
                f"{role} is from -{limit} to {limit}. Give latitude then longitude, in degrees."
            )


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)}
