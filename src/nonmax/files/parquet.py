"""Parquet."""

from pathlib import Path

import polars as pl

from nonmax.errors import InputError
from nonmax.files.columns import Wish
from nonmax.files.sheet import Sheet


def read(path: Path, wish: Wish) -> Sheet:
    try:
        frame = pl.read_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"it cannot be read as Parquet: {str(error).splitlines()[0]}") from None
    return Sheet.of_table(frame, wish, "row {}".format, from_text=False)


def write_table(table: pl.DataFrame, path: Path, filetype: str) -> None:
    table.write_parquet(path)
