import json
import tomllib
from pathlib import Path

import pytest

from knnspark import KNNClassifier
from knnspark.cli.main import main
from knnspark.cli.scoring import ScoringSettings
from knnspark.cli.settings import parse
from knnspark.cli.tuning_settings import TuningSettings

ROOT = Path(__file__).parents[2]


def settings(*flags):
    return parse("tune", TuningSettings, KNNClassifier, flags)


def test_ks_and_the_grid_are_read_from_flags_and_from_the_example():
    given = settings(
        "--stored=s", "--k=1,5-7", "--grid=metric=cosine,dot", "--grid=learn-metric=false,true"
    )
    assert given.ks == [1, 5, 6, 7]
    assert given.grid_of(KNNClassifier) == {
        "metric": ["cosine", "dot"],
        "learnMetric": [False, True],
    }
    example = settings("--config", str(ROOT / "conf" / "tune.toml"))
    assert example.grid_of(KNNClassifier)["weights"] == ["uniform", "distance"]


def test_the_written_config_gives_classify_the_same_settings(tmp_path):
    odd = 'a"\nk = 1\\\x7f'
    best = KNNClassifier(featuresCol=["x,y", odd], labelCol=odd, k=7, learnMetric=True)
    text = settings("--stored=s", "--null=n/a", "--stored-where=x > '1'").config_for(best)
    (tmp_path / "chosen.toml").write_text(text)

    flags = ["--config", str(tmp_path / "chosen.toml"), "--queries=q", "--output=o"]
    read = parse("classify", ScoringSettings, KNNClassifier, flags)

    assert read.params == {
        "featuresCol": ["x,y", odd],
        "labelCol": odd,
        "k": 7,
        "learnMetric": True,
    }
    assert (read.stored, read.null, read.stored_where) == ("s", ["n/a"], "x > '1'")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--k=0-5"], '--k must be text such as "1-50"'),
        (["--grid=cosine"], "--grid must be a list of key=value"),
        (["--grid=metrik=dot"], "--grid can't vary 'metrik'"),
        (["--grid=metric=cosin"], "metric in --grid must be one of"),
        (["--scoring=rmse"], "scoring must be one of balanced_accuracy"),
        (["--test=t", "--test-share=0.1"], "Give --test or --test-share, not both"),
    ],
)
def test_a_mistake_is_named_before_spark_starts(capsys, flags, message):
    assert main(["tune", "classify", "--stored=s", *flags]) == 2
    assert message in capsys.readouterr().err


def test_the_task_comes_first(capsys):
    assert main(["tune", "--stored=s"]) == 2
    assert "tune needs classify or regress first" in capsys.readouterr().err


def test_a_regression_is_tuned_on_csv_files(spark, tmp_path, capsys):
    for name, xs in {"stored": range(0, 40, 2), "held": [3, 11, 25]}.items():
        (tmp_path / f"{name}.csv").write_text("x,y\n" + "".join(f"{x},{3 * x}\n" for x in xs))
    job = ["tune", "regress", "--features=x", "--label=y", "--k=1-3", "--test-share=0"]
    job += [f"--stored={tmp_path}/stored.csv", f"--validation={tmp_path}/held.csv"]

    assert main([*job, f"--report={tmp_path}/held.csv"]) == 2
    assert "would write over --validation" in capsys.readouterr().err
    assert main([*job, f"--write-config={tmp_path}/c.toml", f"--summary={tmp_path}/s.json"]) == 0

    summary = json.loads((tmp_path / "s.json").read_text())
    assert (summary["chosen"], summary["validation_score"]) == ({"k": 2}, 0)
    assert tomllib.loads((tmp_path / "c.toml").read_text())["k"] == 2
