"""`nonmax run`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from nonmax.api.arrays import to_keys
from nonmax.cli.options import Cuts, MethodOptions, Source
from nonmax.engine.threads import set_threads
from nonmax.files.access import input_type, is_table, output_type, write, write_table
from nonmax.types import Array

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
        keywords = {
            **vars(cuts),
            "invalid": source.invalid,
            **({"labels": None} if agnostic else {}),
        }
        if is_table(filetype) and is_table(input_type(source.detections, source.filetype)):
            outcome = found.outcome(chosen, **keywords)
            write_table(sheet.with_outcome(outcome, typed=filetype == "parquet"), output, filetype)
            names = [v if v is None else v.take(outcome.kept) for v in (found.images, found.labels)]
            remaining = _census(len(outcome.kept), *names)
        else:
            kept = found.suppress(chosen, **keywords)
            write(
                kept,
                output,
                sizes=size
                and dict.fromkeys([0] if kept.images is None else kept.images.tolist(), size),
            )
            remaining = _census(len(kept), kept.images, kept.labels)
    dropped = f" ({sheet.dropped:,} invalid rows were dropped)" if sheet.dropped else ""
    print(f"Read {_census(len(found), found.images, found.labels)}{dropped}.")
    print(f"Kept {remaining}, by {chosen}: {output}")


def _distinct(values: Array, rows: int) -> int:
    if values is None or not rows:
        return min(rows, 1)
    keys = to_keys("names", values)
    if 0 <= keys.min() <= keys.max() < 2**24:  # much quicker than sorting
        seen = np.zeros(keys.max() + 1, np.bool_)
        seen[keys] = True
        return int(np.count_nonzero(seen))
    return len(np.unique(keys))


def _census(boxes: int, image_of: Array, label_of: Array) -> str:
    images, classes = (_distinct(values, boxes) for values in (image_of, label_of))
    return (
        f"{boxes:,} box{'es' * (boxes != 1)} in {images:,} image{'s' * (images != 1)} "
        f"and {classes:,} class{'es' * (classes != 1)}"
    )
