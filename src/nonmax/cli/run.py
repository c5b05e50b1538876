"""`nonmax run`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from nonmax.api.arrays import to_keys
from nonmax.api.detections import Detections
from nonmax.cli.options import Cuts, MethodOptions, Source
from nonmax.engine.grouping import group
from nonmax.engine.threads import set_threads
from nonmax.files.access import input_type, is_table, output_type, write, write_table
from nonmax.types import Array

ROW = "(row)"

Agnostic = Annotated[bool, Option("--agnostic", help="Let boxes of different labels interact.")]


def run(
    source: Source,
    method: MethodOptions,
    cuts: Cuts,
    output: Annotated[
        Path, Option("--output", "-o", help="Where to write; its name sets its type.")
    ],
    agnostic: Agnostic = False,
    size: Annotated[
        tuple[int, int] | None, Option(help="The images' width and height, to or from YOLO text.")
    ] = None,
    threads: Annotated[int | None, Option(help="By default, all cores.")] = None,
) -> None:
    """Suppress the boxes of a file, and write those that remain."""
    chosen, filetype = method.build(), output_type(output, None)
    set_threads(threads)
    with source.opened() as sheet:
        found = source.load(sheet)
        keywords = vars(cuts) | ({"labels": None} if agnostic else {})
        if is_table(filetype) and is_table(input_type(source.detections, source.filetype)):
            kept = found.with_columns(**{ROW: np.arange(len(found))}).suppress(
                chosen, **keywords, invalid=source.invalid
            )
            table = sheet.with_rows(kept[ROW], kept.scores, kept.boxes, typed=filetype == "parquet")
            write_table(table, output, filetype)
        else:
            kept = found.suppress(chosen, **keywords, invalid=source.invalid)
            images = [0] if kept.images is None else kept.images.tolist()
            write(kept, output, sizes=size and dict.fromkeys(images, size))
    dropped = f" ({sheet.dropped:,} invalid rows were dropped)" if sheet.dropped else ""
    print(f"Read {_census(found)}{dropped}.")
    print(f"Kept {_census(kept)}, by {chosen}: {output}")


def _census(found: Detections) -> str:
    def distinct(values: Array) -> int:
        if values is None:
            return min(len(found), 1)
        keys = to_keys("names", values)
        return len(group(keys, np.flatnonzero(np.diff(keys, prepend=keys[:1] + 1))).starts) - 1

    boxes, images, classes = len(found), distinct(found.images), distinct(found.labels)
    return (
        f"{boxes:,} box{'es' * (boxes != 1)} in {images:,} image{'s' * (images != 1)} "
        f"and {classes:,} class{'es' * (classes != 1)}"
    )
