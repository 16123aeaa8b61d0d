"""A job's output: what each mode replaces, and what it must refuse to."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import MISSING, dataclass
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from knnspark.cli.cells import TextOptions
from knnspark.cli.csv_files import sniff
from knnspark.cli.failures import blamed_on
from knnspark.cli.formats import (
    CSV,
    FORMATS,
    PARQUET,
    format_by_extension,
    options_for,
    write_and_reopen,
)
from knnspark.cli.places import Place, locate
from knnspark.cli.reading import Source
from knnspark.cli.settings import JobSettings, one_of, setting, switch
from knnspark.cli.staging import Staging, staged
from knnspark.errors import DataError, ParamError
from knnspark.spark.columns import resolve

ERROR, OVERWRITE, OVERWRITE_PARTITIONS, APPEND = MODES = (
    "error", "overwrite", "overwrite-partitions", "append",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class OutputSettings(JobSettings):
    output: str = setting(str, MISSING, "the folder to write")
    output_format: str | None = one_of(FORMATS, None, "if the output's extension does not say")
    mode: str = one_of(MODES, ERROR, "what to do if the output exists")
    partition_by: Sequence[str] = setting(list, (), "the output's partition columns", "columns")
    spreadsheet: bool = switch("in CSV output, put ' before text that would run as a formula")

    def __post_init__(self) -> None:
        if self.mode == OVERWRITE_PARTITIONS and not self.partition_by:
            raise ParamError(f"--mode {self.mode} needs --partition-by.")


@dataclass(frozen=True)
class Output:
    spark: SparkSession
    settings: OutputSettings
    staging: Staging
    optional: Sequence[str] = ()  # The columns that the earlier rows need not have.

    @property
    def place(self) -> Place:
        return self.staging.output

    @property
    def format(self) -> str:
        return self.settings.output_format or format_by_extension(self.place) or PARQUET

    def keeps_text(self, column: str) -> bool:
        """Whether the column is written as text, so that 3 must not come out as 3.0."""
        return self.format == CSV or column.lower() in map(str.lower, self.settings.partition_by)

    def stage(self, table: DataFrame) -> DataFrame:
        """Write the table beside the output, and return it as its files hold it."""
        with blamed_on("--partition-by"):
            keys = [resolve(table, name).name for name in self.settings.partition_by]
            for key, kind in table.dtypes:
                if key in keys and (keys.count(key) > 1 or "<" in kind or kind == "vector"):
                    raise ParamError(f"{key!r} must be named once, and hold single values.")
        if self._adds_to_earlier():
            with self._blamed():
                self._require_same_layout(table, keys)
        options = options_for(self.place, self.format)
        return write_and_reopen(table, self.staging.new, self.format, options, keys)

    def stage_nothing(self) -> None:
        """For an input so empty that it has no columns."""
        (self.staging.new / "_SUCCESS").write("")

    def set_aside(self, table: DataFrame) -> DataFrame:
        """Compute the table once, into Parquet files that last as long as the run."""
        return write_and_reopen(table, self.staging.folder / "aside", PARQUET, {}, [])

    def publish(self, where: str | None) -> None:
        with self._blamed():
            new = self.staging.new
            if not new.exists():
                raise DataError("Spark wrote it to a disk that this machine does not share.")
            paths = [""]
            if self._adds_to_earlier():
                paths = [new.path_to(file) for file in new.data_files()]
                if self.settings.mode == OVERWRITE_PARTITIONS:
                    paths = sorted({path.rpartition("/")[0] for path in paths})
                    self._refuse_losing_rows(paths, where)
            self._swap(paths)

    def _swap(self, paths: list[str]) -> None:
        self.staging.swap(paths)

    def _blamed(self) -> AbstractContextManager[None]:
        return blamed_on(f"--output {self.place}")

    def _adds_to_earlier(self) -> bool:
        adds = self.settings.mode in (APPEND, OVERWRITE_PARTITIONS)
        return adds and self.place.first_data_file() is not None

    def _require_same_layout(self, table: DataFrame, keys: list[str]) -> None:
        """Files that disagree would make the whole output unreadable, or be misread."""
        file = next(self.place.data_files())
        if file == self.place:
            raise ParamError("It is a single file, and only a folder can be added to.")
        _require_same("format", [format_by_extension(file) or self.format], [self.format])
        _require_same("partition columns", self.place.partition_keys(file), keys)
        if self.format == PARQUET:
            earlier = self.spark.read.parquet(file.literal).dtypes
            absent = [*keys, *set(self.optional) - dict(earlier).keys()]
            now = [column for column in table.dtypes if column[0] not in absent]
            _require_same("columns", sorted(map(" ".join, earlier)), sorted(map(" ".join, now)))
        elif self.format == CSV and (layout := sniff(file, TextOptions())):
            absent = [*keys, *set(self.optional) - set(layout.header)]
            names = [name for name in table.columns if name not in absent]
            _require_same("columns", list(layout.header), names)

    def _refuse_losing_rows(self, partitions: list[str], where: str | None) -> None:
        if not where:
            return
        if not self._earlier_rows(partitions, f"not coalesce(({where}\n), false)").isEmpty():
            raise ParamError(
                "The partitions to replace also hold rows that --where leaves out, which would "
                "be lost. Pick whole partitions, or partition by the columns that --where tests."
            )

    def _earlier_rows(self, paths: list[str], where: str | None = None) -> DataFrame:
        places = [self.place / path for path in paths if (self.place / path).exists()]
        called = "its earlier rows in"
        earlier = Source(called, self.place, places, self.format, TextOptions(), self.optional)
        return earlier.read(self.spark, {}, where).rows


@contextmanager
def opened_output(
    spark: SparkSession, settings: OutputSettings, sources: Sequence[Source]
) -> Iterator[Output]:
    """Every check that needs no rows is made here, so that a mistake costs no search."""
    with ExitStack() as stack:
        with blamed_on(f"--output {settings.output}"):
            place = locate(spark, settings.output)
            place.refuse_delta()
            for source in sources:
                if any(place.holds(other) or other.holds(place) for other in source.places):
                    raise ParamError(f"It overlaps {source.flag}. Write somewhere else.")
            for own in (Path(path).absolute() for path in (".", settings.config) if path):
                if place.holds(locate(spark, f"file:{own}")):
                    raise ParamError(f"It holds {own}. Write somewhere else.")
            staging = stack.enter_context(staged(place))
            if settings.mode == ERROR and place.first_data_file():
                others = ", ".join(MODES[1:])
                raise ParamError(f"It exists already. Give another path, or --mode {others}.")
        yield Output(spark, settings, staging)


def _require_same(what: str, earlier: list[str], now: list[str]) -> None:
    if earlier == now:
        return
    if set(earlier) != set(now):
        earlier, now = [x for x in earlier if x not in now], [x for x in now if x not in earlier]
    raise ParamError(
        f"The earlier rows differ in their {what}: they have {', '.join(earlier) or 'none'} where "
        f"this run has {', '.join(now) or 'none'}. Match them, or give --mode overwrite."
    )
