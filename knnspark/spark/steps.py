"""Fitted steps that derive the features to search from the features given."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pyspark.sql import DataFrame


class Prepared(NamedTuple):
    """A table whose own columns are untouched. Derived features are scratch columns beside them."""

    table: DataFrame
    features: Sequence[str]
    scratch: Sequence[str] = ()


class Step(Protocol):
    def apply(self, queries: Prepared) -> Prepared: ...
