"""`nonmax fit`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import nonmax
from nonmax.cli.options import Json, Source
from nonmax.cli.scoring import Study, Terms
from nonmax.errors import InputError
from nonmax.files.atomic import check_target


def fit(
    source: Source,
    terms: Terms,
    study: Study,
    output: Annotated[Path, Option("--output", "-o", help="The model file, such as crowd.nonmax.")],
    kind: Annotated[str, Option(help="crowd or tnet.")] = "crowd",
    cell: Annotated[float | None, Option(help="tnet: the side of a cell, 4 pixels.")] = None,
    threshold: Annotated[list[float] | None, Option(help="tnet: of a score map, 0.3.")] = None,
    width: Annotated[int | None, Option(help="tnet: of its layers, 128.")] = None,
    as_json: Json = False,
) -> None:
    """Learn a suppression from raw candidates, and say whether it beats the classical methods."""
    given = {"cell": cell, "thresholds": threshold or None, "width": width}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if settings and kind != "tnet":
        raise InputError("--cell, --threshold and --width are for --kind tnet")
    check_target(output)
    found, truth, keywords = terms.load(source)
    model = nonmax.fit(
        found, truth, kind, progress=not as_json, **vars(study), **keywords, **settings
    )
    model.save(output)
    print(
        json.dumps(model.report)
        if as_json
        else f"Saved. Use it with --method {output} --min-score 0.1"
    )
