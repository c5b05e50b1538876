"""`read`, `read_truth` and `write`, and telling a file's type."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import polars as pl

from nonmax.api.detections import Detections
from nonmax.errors import InputError, one_of
from nonmax.files import citypersons, coco, delimited, mot, odgt, parquet, yolo
from nonmax.files.atomic import replacing
from nonmax.files.columns import Wish
from nonmax.files.export import export
from nonmax.files.sheet import Sheet
from nonmax.files.text import first_lines
from nonmax.geometry.formats import FORMATS
from nonmax.truth import Truth

FilePath: TypeAlias = str | os.PathLike[str]

_MODULES: dict[str, ModuleType] = {
    "parquet": parquet,
    "csv": delimited,
    "tsv": delimited,
    "coco": coco,
    "odgt": odgt,
    "mot": mot,
    "yolo": yolo,
    "citypersons": citypersons,
}
_SUFFIXES = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "coco",
    ".odgt": "odgt",
    ".txt": "mot",
    ".mat": "citypersons",
    "": "yolo",
}
_TABLES = ("parquet", "csv", "tsv")


def read(
    path: FilePath,
    *,
    filetype: str | None = None,
    format: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    invalid: str = "raise",
) -> Detections:
    """Read detections.

    Args:
        filetype: "parquet", "csv", "tsv", "coco", "odgt", "mot" or "yolo". By default it follows
            from the name and the content.
        format: The layout of a table's boxes, where its column names leave that open.
        columns: A table's own names, such as `{"image": "slide"}`. `{"image": None}` says that all
            rows are of one image.
        invalid: "raise" or "drop" a row with an empty cell, NaN, infinity or a negative size.
    """
    return open_sheet(path, filetype, Wish(False, format, columns or {}), invalid).detections()


def read_truth(
    path: FilePath,
    *,
    filetype: str | None = None,
    format: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    invalid: str = "raise",
) -> Truth:
    """Read ground truth. The keywords are those of `read`; `filetype` may also be "citypersons"."""
    return open_sheet(path, filetype, Wish(True, format, columns or {}), invalid).truth()


def write(
    detections: Detections | Truth,
    path: FilePath,
    *,
    filetype: str | None = None,
    sizes: Mapping[object, tuple[float, float]] | None = None,
) -> None:
    """Write detections or truth, atomically. A name without a suffix is a YOLO folder.

    `sizes` gives each image's width and height, to convert between pixels and YOLO's shares.
    """
    filetype = output_type(path, filetype)
    rows = export(detections, sizes or {})
    if is_table(filetype):
        return write_table(rows.table(), path, filetype)
    with replacing(Path(path), folder=filetype == "yolo") as draft:
        _MODULES[filetype].write(rows, draft)


def write_table(table: pl.DataFrame, path: FilePath, filetype: str) -> None:
    with replacing(Path(path)) as draft:
        _MODULES[filetype].write_table(table, draft, filetype)


def is_table(filetype: str) -> bool:
    return filetype in _TABLES


def open_sheet(path: FilePath, filetype: str | None, wish: Wish, invalid: str) -> Sheet:
    one_of("invalid", invalid, ("raise", "drop"))
    if wish.format is not None:
        one_of("format", wish.format, FORMATS)
    path = Path(path)
    filetype = input_type(path, filetype)
    try:
        if not is_table(filetype) and (wish.format or wish.columns):
            raise InputError(f"format and columns are for tables; {filetype} files fix their own")
        sheet: Sheet = _MODULES[filetype].read(path, wish)
        return sheet.checked(drop=invalid == "drop")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None


def input_type(path: Path, filetype: str | None) -> str:
    path.stat()  # a missing file is the first thing to say
    if filetype is None and path.is_dir():
        return "yolo"
    if filetype is None and path.suffix.lower() in (".txt", ""):
        lines = [line for line in first_lines(path) if line.strip()]
        if any(map(delimited.is_header, lines)):
            return "csv"
        return "yolo" if lines and all(map(yolo.is_row, lines[-3:])) else "mot"
    return _named_type(path, filetype)


def output_type(path: FilePath, filetype: str | None) -> str:
    filetype = _named_type(Path(path), filetype)
    if filetype == "citypersons":
        raise InputError(f"{path}: CityPersons files can only be read; write .json instead")
    return filetype


def _named_type(path: Path, filetype: str | None) -> str:
    if filetype is not None:
        return one_of("filetype", filetype, _MODULES)
    if path.suffix.lower() not in _SUFFIXES:
        known = ", ".join(filter(None, _SUFFIXES))
        raise InputError(
            f'{path}: the name should end in {known}; or give filetype="csv" or the like'
        )
    return _SUFFIXES[path.suffix.lower()]
