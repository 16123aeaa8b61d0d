"""knnspark, with default Params unless a workload says otherwise, and the floor beneath it."""

from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import knnspark

from .job import Job


def search(job: Job, output: Path, **params: Any) -> None:
    params |= {"featuresCol": list(job.features), "k": job.k}
    estimator = (
        knnspark.KNNClassifier(labelCol=job.label, **params)
        if job.label
        else knnspark.NearestNeighbors(idCol="id", **params)
    )
    job.write(estimator.fit(job.read("stored")).transform(job.read("queries")), output)


def floor(job: Job, output: Path) -> None:
    """Reads both tables and writes an output of the same shape, with no search and no Python."""
    job.read("stored").write.format("noop").mode("overwrite").save()
    made_up = [
        F.struct((F.col("id") + rank).alias("id"), F.rand(rank).alias("distance"))
        for rank in range(job.k)
    ]
    answers = {"prediction": F.lit("Low"), "neighbors": F.array(*made_up)}
    job.write(job.read("queries").withColumns(answers), output)
