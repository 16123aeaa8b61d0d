"""Runs the examples in docs/tuning.md, in order."""

import re
import shlex
from pathlib import Path

import pytest

from knnspark.cli.main import main

PAGE = Path(__file__).parents[1] / "docs" / "tuning.md"


@pytest.mark.slow
def test_the_tutorial_goes_from_a_raw_table_to_scores(spark, tmp_path):
    names = {"spark": spark}
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        example = block.replace("data/", f"{tmp_path}/")
        if language == "python":
            exec(example, names)
        else:
            for command in example.replace("\\\n", "").split("\n\n"):
                assert main(shlex.split(command)[1:]) == 0

    assert "Test balanced accuracy" in (tmp_path / "report.html").read_text("utf-8")
    for scored in (spark.read.parquet(str(tmp_path / "scored")), names["scored"]):
        assert scored.dropna(subset="prediction").count() == 500
    assert names["result"].testScore > 0.75
    assert names["f1"] > 0.75
