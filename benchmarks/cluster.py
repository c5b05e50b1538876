"""50 million boxes on Dask, with two workers capped at 1.5 GB each."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import nonmax
from benchmarks.scenes import scene
from benchmarks.timing import heading, line

CORNERS = ("x1", "y1", "x2", "y2")


def _watched(*arguments):
    """Run the command. Gives its time, its own peak memory, and the highest of a worker."""
    start, own, workers = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "nonmax", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            own = max(own, process.memory_info().rss)
            workers = max([workers, *(child.memory_info().rss for child in process.children())])
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.perf_counter() - start:.0f} s", f"{workers / 1e9:.2f} GB", f"{own / 1e9:.2f} GB"


def _case(name, boxes, scores, images=None):
    """Rows lie in random order over 50 files, and the result is held against one process's."""
    columns = dict(zip(CORNERS, boxes.T, strict=True)) | {"score": scores}
    frame = pl.DataFrame(columns if images is None else {"image": images, **columns})
    with tempfile.TemporaryDirectory() as folder:
        parts, output = Path(folder, "parts"), Path(folder, "out")
        parts.mkdir()
        for at, part in enumerate(frame.with_row_index("id").iter_slices(len(frame) // 50)):
            part.write_parquet(parts / f"{at:02}.parquet")
        costs = _watched("run", parts, "-o", output, "--workers", 2, "--worker-memory", "1.5GB")
        kept = pl.read_parquet(output, columns="id")["id"].sort().to_numpy()
    same = np.array_equal(kept, np.sort(nonmax.nms(boxes, scores, images=images)))
    line(name, *costs, f"{len(kept):,}", "yes" if same else "NO")


def run(count=50_000_000):
    columns = "Time", "A worker's peak", "The client's peak", "Kept", "Same rows as one process"
    heading(f"Dask: {count:,} boxes, two workers of 1.5 GB", "Input", *columns)
    rng = np.random.default_rng(0)
    order = rng.permutation(count)
    boxes = scene("clustered", 1000)[0][order % 1000] + rng.random((count, 4), np.float32)
    _case("Images of 1,000 boxes", boxes, rng.random(count, np.float32), order // 1000)
    _case("One image", *scene("clustered", count))


if __name__ == "__main__":
    run()
