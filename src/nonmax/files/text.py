"""What the text formats share: lines, rows of numbers, and JSON records."""

import itertools
import json
import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from nonmax.errors import InputError

ENCODING = "utf-8-sig"
CLASSES = "classes.txt"


def first_lines(path: Path, count: int = 100) -> list[str]:
    with path.open(encoding=ENCODING, errors="replace") as lines:
        return list(itertools.islice(lines, count))


def text_files(path: Path) -> list[Path]:
    """The file itself; or those of a folder, or of its `labels` folder, in natural order."""
    if not path.is_dir():
        return [path]
    for folder in (path / "labels", path):
        files = [p for p in folder.glob("*.[tT][xX][tT]") if p.name != CLASSES and p.name[0] != "."]
        if files:
            break
    return sorted(files, key=_in_natural_order)


def read_lines(files: Sequence[Path]) -> pl.DataFrame:
    return split_lines([file.read_text(ENCODING) for file in files])


def locator(files: Sequence[Path], lines: pl.DataFrame) -> Callable[[int], str]:
    """Where each of these files' lines stands."""
    return lambda row: f"{files[lines['file'][row]].name}, line {lines['line'][row]}"


def _in_natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.stem))]


def split_lines(texts: Sequence[str]) -> pl.DataFrame:
    """The `file` (a position in `texts`), `line` and `cells` of each line with data."""
    text = pl.col("text")
    return (
        pl.DataFrame({"text": pl.Series(texts, dtype=pl.String)})
        .with_row_index("file")
        .select("file", text.str.split("\n"))
        .with_columns(line=pl.int_ranges(1, text.list.len() + 1))
        .explode("text", "line")
        .filter(text.str.contains(r"[^\s,;]") & ~text.str.contains(r"^\s*#"))
        .select("file", "line", cells=_cells(text.str.strip_chars()))
    )


def _cells(line: pl.Expr) -> pl.Expr:
    """Commas are decimal marks in a line that has semicolons or tabs. An empty cell stays one."""
    line = line.str.replace_all('"', "")
    decimal_commas = line.str.contains(r"[;\t]") | line.str.contains(r"^[^,]* [^,]*\d,\d")
    line = pl.when(decimal_commas).then(line.str.replace_all(",", ".")).otherwise(line)
    return line.str.replace_all(r"\s*[,;]\s*|\s+", ",").str.strip_chars_end(",").str.split(",")


def named_cells(names: Sequence[str]) -> list[pl.Expr]:
    cells = pl.col("cells").list
    return [cells.get(at, null_on_oob=True).alias(name) for at, name in enumerate(names)]


def parse_json(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"line {line}, column {error.colno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def write_json(path: Path, content: Any) -> None:
    """Dates and the like, which JSON has no type for, become text."""
    path.write_text(json.dumps(content, separators=(",", ":"), default=str), "utf-8")


def records(what: str, values: Any) -> list[dict[str, Any]]:
    if not isinstance(values, list) or not set(map(type, values)) <= {dict}:
        raise InputError(f"{what} must be a list of objects")
    return values


def pluck(rows: Sequence[dict[str, Any]], key: str, default: Any = None) -> list[Any]:
    return list(map(operator.methodcaller("get", key, default), rows))


def presence(name: str, values: Sequence[Any]) -> pl.Series:
    """Stands in a frame for values that no column can hold: it has empty cells where they do."""
    return pl.Series(name, [True if value else None for value in values], pl.Boolean)


def to_series(name: str, values: list[Any]) -> pl.Series:
    """JSON values as a column. Those that no one type can hold become text."""
    kinds = set(map(type, values)) - {type(None)}
    try:
        series = pl.Series(name, values, pl.Float64 if kinds == {int, float} else None)
        if kinds <= {int, float} or kinds in ({str}, {bool}) or series.to_list() == values:
            return series
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pl.Series(name, texts, pl.String)


def record_columns(rows: Sequence[dict[str, Any]], skip: Sequence[str]) -> list[pl.Series]:
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    return [to_series(key, pluck(rows, key)) for key in keys if key not in skip]


def box_columns(rows: Sequence[dict[str, Any]], key: str, names: Sequence[str]) -> list[pl.Series]:
    """A list of four in each record, as four columns. Anything else becomes empty cells."""
    boxes = pluck(rows, key)
    if not set(map(type, boxes)) <= {list} or not set(map(len, boxes)) <= {4}:
        boxes = [box if isinstance(box, list) and len(box) == 4 else [None] * 4 for box in boxes]
    numbers = list(itertools.chain.from_iterable(boxes))
    return [to_series(name, numbers[at::4]) for at, name in enumerate(names)]
