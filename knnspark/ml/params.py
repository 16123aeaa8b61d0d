"""The Params that estimators share with their models."""

from knnspark.core.families import FAMILIES
from knnspark.core.metrics import METRICS
from knnspark.errors import ParamError
from knnspark.ml.declarations import (
    CheckedParams,
    accessors,
    choice,
    column,
    columns,
    param,
    switch,
)

MAX_K = 100_000


class SearchParams(CheckedParams):
    featuresCol = columns("featuresCol", "features", "the columns that distances are measured on")
    categoricalCols = columns("categoricalCols", None, "features that are codes, not amounts")
    k = param(
        "k", int, 5, "the number of neighbours",
        f"a whole number from 1 to {MAX_K:,}", lambda k: 1 <= k <= MAX_K,
    )  # fmt: skip
    metric = choice("metric", tuple(METRICS), "the distance")
    p = param("p", float, 2.0, "the power of the Minkowski distance", "1 or more", lambda p: p >= 1)
    scaling = choice("scaling", ("auto", "standard", "minmax", "none"), "how features are scaled")
    idCol = column("idCol", None, "the column that names a stored row")
    includeCols = columns("includeCols", None, "stored columns to list with each neighbour")
    neighborsCol = column("neighborsCol", None, "the output column that lists the neighbours")
    excludeSelf = switch("excludeSelf", "a query never gets the stored row that has its id")
    groupCols = columns("groupCols", None, "neighbours have the query's values in these columns")
    radius = param("radius", float, None, "no neighbour is farther", "a number", lambda r: r == r)
    recall = param(
        "recall", float, 1.0, "the share of true neighbours to find; 1 is exact",
        "above 0 and at most 1", lambda recall: 0 < recall <= 1,
    )  # fmt: skip
    hashing = choice("hashing", ("auto", *FAMILIES), "how stored rows are put into buckets")
    plan = choice("plan", ("auto", "broadcast", "join"), "how queries meet the stored rows")
    handleInvalid = choice(
        "handleInvalid", ("error", "keep"), "what a null, NaN or infinite value leads to"
    )
    seed = param(
        "seed", int, 1, "orders equal distances and draws samples",
        "a whole number that fits in a long", lambda seed: abs(seed) < 2**63,
    )  # fmt: skip

    getFeaturesCol, setFeaturesCol = accessors(featuresCol)
    getCategoricalCols, setCategoricalCols = accessors(categoricalCols)
    getK, setK = accessors(k)
    getMetric, setMetric = accessors(metric)
    getP, setP = accessors(p)
    getScaling, setScaling = accessors(scaling)
    getIdCol, setIdCol = accessors(idCol)
    getIncludeCols, setIncludeCols = accessors(includeCols)
    getNeighborsCol, setNeighborsCol = accessors(neighborsCol)
    getExcludeSelf, setExcludeSelf = accessors(excludeSelf)
    getGroupCols, setGroupCols = accessors(groupCols)
    getRadius, setRadius = accessors(radius)
    getRecall, setRecall = accessors(recall)
    getHashing, setHashing = accessors(hashing)
    getPlan, setPlan = accessors(plan)
    getHandleInvalid, setHandleInvalid = accessors(handleInvalid)
    getSeed, setSeed = accessors(seed)

    def _check_together(self) -> None:
        """Refuse Params that are each allowed, but make no sense together."""
        metric = self.getMetric()
        if not self.getFeaturesCol():
            raise ParamError("featuresCol is empty. Name at least one column.")
        if self.getExcludeSelf() and not self.getIdCol():
            raise ParamError("excludeSelf needs idCol, to know which stored row a query is.")
        if self.getP() != 2 and metric != "minkowski":
            raise ParamError(
                f'p is {self.getP()}, but only metric="minkowski" uses it, not {metric}.'
            )
        if metric == "haversine" and self.getScaling() in ("standard", "minmax"):
            raise ParamError('metric="haversine" takes degrees as they are. Leave scaling at auto.')
        if metric != "dot" and (self.getRadius() or 0) < 0:
            raise ParamError(f"radius must be 0 or more, but got {self.getRadius()}.")


class PredictorParams(SearchParams):
    labelCol = column("labelCol", "label", "the column to predict")
    predictionCol = column("predictionCol", "prediction", "the output column for the prediction")
    weights = choice("weights", ("uniform", "distance"), "how much each neighbour counts")

    getLabelCol, setLabelCol = accessors(labelCol)
    getPredictionCol, setPredictionCol = accessors(predictionCol)
    getWeights, setWeights = accessors(weights)

    def _check_together(self) -> None:
        super()._check_together()
        if not (self.getLabelCol() and self.getPredictionCol()):
            raise ParamError("labelCol and predictionCol must each name a column.")
        if self.getWeights() == "distance" and self.getMetric() == "dot":
            raise ParamError(
                'weights="distance" needs distances of 0 or more, which metric="dot" does not '
                'give. Use uniform weights, or metric="cosine".'
            )


class ClassifierParams(PredictorParams):
    probabilityCol = column("probabilityCol", "probability", "the output column for class shares")

    getProbabilityCol, setProbabilityCol = accessors(probabilityCol)


class NeighborsParams(SearchParams):
    neighborsCol = column(
        "neighborsCol", "neighbors", "the output column that lists the neighbours"
    )

    def _check_together(self) -> None:
        super()._check_together()
        if not (self.getIdCol() and self.getNeighborsCol()):
            raise ParamError("NearestNeighbors needs idCol and neighborsCol to each name a column.")
