"""An output that replaces the rows it was made from, of which no other copy may exist."""

from dataclasses import dataclass

from pyspark.sql import SparkSession

from knnspark.cli.cells import TextOptions
from knnspark.cli.csv_files import sniff
from knnspark.cli.failures import blamed_on
from knnspark.cli.formats import CSV
from knnspark.cli.output import APPEND, OVERWRITE, Output, OutputSettings
from knnspark.cli.places import Place, locate
from knnspark.cli.reading import Source
from knnspark.cli.staging import recover
from knnspark.errors import DataError, ParamError


def recovered_output(spark: SparkSession, settings: OutputSettings) -> Place:
    """Call it before listing the input, part of which a killed run may have moved aside."""
    with blamed_on(f"--output {settings.output}"):
        place = locate(spark, settings.output)
        recover(place)
    return place


def require_replaceable(source: Source, mode: str, where: str | None) -> None:
    with blamed_on(f"--output {source.base} is also {source.flag}"):
        if mode == APPEND:
            raise ParamError("Appending would repeat its rows. Give another --mode.")
        if mode == OVERWRITE and (where or source.places != [source.base]):
            raise ParamError(
                "Overwriting would lose the rows that are not picked. "
                "Pick whole partitions, and give --mode overwrite-partitions."
            )
        if source.format == CSV:
            _require_plain_csv(source)


def _require_plain_csv(source: Source) -> None:
    text = source.text
    if text.charset or text.escape != '"' or text.delimiter not in (None, ","):
        raise ParamError(
            "CSV is written in UTF-8 with commas and doubled quotes, which --charset, --delimiter "
            "or --escape would misread the next time. Write somewhere else."
        )
    for file in source.data_files():
        if (layout := sniff(file, text)) and "" in layout.header:
            raise ParamError(
                f"{file.name} has a column without a name, which would be lost. "
                "Name it, or write somewhere else."
            )


@dataclass(frozen=True)
class InPlace(Output):
    def _swap(self, paths: list[str]) -> None:
        """Whatever the cause, a swap that changes the number of rows is not made."""
        new = self.staging.new
        staged = Source("its new rows in", new, [new], self.format, TextOptions())
        before, after = self._earlier_rows(paths).count(), staged.read(self.spark, {}).rows.count()
        if before != after:
            raise DataError(
                f"This run would put {after:,} rows in the place of {before:,}, so it published "
                "nothing. Pick whole partitions, fill no partition column, and let nothing else "
                "write to the table meanwhile."
            )
        super()._swap(paths)
