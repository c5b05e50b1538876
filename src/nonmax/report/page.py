"""Putting the page together. Text from users' files reaches it only as JSON, never as markup."""

import html
import json
import os
from importlib import resources
from pathlib import Path
from string import Template

from nonmax.files.atomic import replacing
from nonmax.report.charts import draw_charts
from nonmax.report.viewer import viewer_data
from nonmax.scoring.comparing import Comparison


def write_report(
    comparison: Comparison,
    path: str | os.PathLike[str],
    *,
    pictures: str | os.PathLike[str] | None = None,
    title: str = "Which suppression to use",
) -> None:
    """Write the table, the charts, and a viewer of the images where the methods differ most.

    With `pictures`, a folder, the boxes are drawn over those images' pictures.
    """
    with replacing(Path(path)) as draft:
        data = viewer_data(comparison, None if pictures is None else Path(pictures))
        best, files = comparison.best.evaluation, resources.files("nonmax.report")
        page = Template(files.joinpath("page.html").read_text("utf-8")).substitute(
            title=html.escape(title),
            verdict=html.escape(comparison.verdict()),
            terms=html.escape(f"{best.images:,} images; {best.terms()}"),
            table=_table(comparison),
            charts=draw_charts(comparison),
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            style=files.joinpath("page.css").read_text("utf-8"),
            script=files.joinpath("viewer.js").read_text("utf-8"),
        )
        draft.write_text(page, "utf-8")


def _table(comparison: Comparison) -> str:
    header, *rows = comparison.table()
    lines = [f"<tr>{''.join(f'<th>{html.escape(cell)}</th>' for cell in header)}</tr>"]
    for trial, row in zip(comparison, rows, strict=True):
        kind = "better" if trial.gain.helps(comparison.metric) else "worse" * trial.gain.is_clear
        cells = "".join(f"<td>{html.escape(cell)}</td>" for cell in row)
        lines.append(f'<tr class="{kind}">{cells}</tr>')
    return "\n".join(lines)
