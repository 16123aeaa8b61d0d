"""Listing each row's nearest stored rows."""

from knnspark.ml.base import SearchEstimator, SearchModel
from knnspark.ml.params import NeighborsParams


class NearestNeighborsModel(NeighborsParams, SearchModel):
    """Adds `neighbors`: an array of `id`, `distance` and the `includeCols`, nearest first."""


class NearestNeighbors(NeighborsParams, SearchEstimator[NearestNeighborsModel]):
    """Joins each query to its k nearest stored rows.

    >>> similar = NearestNeighbors(featuresCol="embedding", idCol="sku", metric="cosine", k=10)
    >>> similar.fit(products).transform(baskets)
    """

    _model = NearestNeighborsModel
