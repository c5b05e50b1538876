"""COCO JSON: a list of results, or a file of images, annotations and categories."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from nonmax.errors import InputError
from nonmax.files.columns import Layout, Wish, extra_names
from nonmax.files.export import Export
from nonmax.files.sheet import Sheet
from nonmax.files.text import (
    ENCODING,
    box_columns,
    parse_json,
    pluck,
    record_columns,
    records,
    to_series,
)
from nonmax.truth import Truth

_BOX = ("bbox[0]", "bbox[1]", "bbox[2]", "bbox[3]")


def read(path: Path, wish: Wish) -> Sheet:
    content = parse_json(path.read_text(ENCODING))
    whole = isinstance(content, dict)
    if wish.truth and not (whole and "annotations" in content):
        raise InputError('COCO truth is an object with "images", "annotations" and "categories"')
    rows = records(
        '"annotations"' if whole else "COCO results",
        content.get("annotations") if whole else content,
    )
    columns = [to_series("image_id", pluck(rows, "image_id")), *box_columns(rows, "bbox", _BOX)]
    layout = Layout(_BOX, "xywh", image="image_id")
    labels = to_series("category_id", pluck(rows, "category_id"))
    if labels.count():
        columns.append(labels)
        layout = layout._replace(label="category_id")
    locate = ("annotation {} (from 0)" if whole else "result {} (from 0)").format
    if wish.truth:
        columns.append(to_series("iscrowd", pluck(rows, "iscrowd", 0)))
        layout = layout._replace(ignore="iscrowd")
        if (visible := to_series("vis_ratio", pluck(rows, "vis_ratio"))).count():
            columns.append(visible)
            layout = layout._replace(visible="vis_ratio")
        return Sheet(pl.DataFrame(columns), layout, locate, declared=_declared(content))
    columns.append(to_series("score", pluck(rows, "score")))
    if rows and not columns[-1].count():
        raise InputError("no box has a score, so this looks like truth rather than detections")
    frame = pl.DataFrame(
        columns + record_columns(rows, ("image_id", "category_id", "bbox", "score"))
    )
    return Sheet(
        frame, layout._replace(score="score"), locate, extras=extra_names(frame.columns, wish)
    )


def _declared(content: dict[str, Any]) -> dict[str, Any]:
    images, labels = (records(f'"{key}"', content.get(key, [])) for key in ("images", "categories"))
    if not all(isinstance(entry.get("id"), int | float | str) for entry in images + labels):
        raise InputError('each image and category needs an "id"')
    return {
        "image_ids": pluck(images, "id"),
        "label_ids": pluck(labels, "id"),
        "sizes": {
            i["id"]: (i["width"], i["height"]) for i in images if i.get("width") and i.get("height")
        },
        "image_names": {i["id"]: str(i["file_name"]) for i in images if "file_name" in i},
        "label_names": {label["id"]: str(label["name"]) for label in labels if "name" in label},
    }


def write(rows: Export, path: Path) -> None:
    frame, xywh = rows.frame, rows.xywh()
    results = pl.DataFrame({"image_id": rows.images(), "bbox": pl.Series(xywh)})
    if "label" in frame.columns:
        results.insert_column(1, frame["label"].alias("category_id"))
    if rows.truth is None:
        rows.beside(results.with_columns(frame["score"].cast(pl.Float64))).write_json(path)
        return
    results = results.with_columns(area=xywh[:, 2] * xywh[:, 3], iscrowd=frame["ignore"])
    if "label" not in frame.columns:
        results = results.with_columns(category_id=1)
    if "visible" in frame.columns:
        results = results.with_columns(vis_ratio=frame["visible"])
    annotations = results.with_row_index("id", 1).write_json()
    head = json.dumps(_declarations(rows.truth, rows))
    path.write_text(f'{head[:-1]}, "annotations": {annotations}}}', "utf-8")


def _declarations(truth: Truth, rows: Export) -> dict[str, Any]:
    images = []
    for image in truth.image_ids:
        size = zip(("width", "height"), rows.sizes.get(image, ()), strict=False)
        images.append(
            {"id": image, "file_name": truth.image_names.get(image, str(image)), **dict(size)}
        )
    labels = [{"id": i, "name": truth.label_names.get(i, str(i))} for i in truth.label_ids or [1]]
    return {"info": {}, "images": images, "categories": labels}
