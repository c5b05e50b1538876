"""Dealing rows into buckets that each fit a task, through scratch files."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl

from nonmax.engine.grouping import group
from nonmax.scale.cluster.parts import ROW
from nonmax.scale.cluster.workers import Workers
from nonmax.types import Rows

_SAMPLED = 256  # rows for each bucket, which sets its size to about 6%
_LEAST_SAMPLE = 10_000

Route: TypeAlias = Callable[[pl.DataFrame], tuple[pl.DataFrame, Rows]]  # the rows, their buckets


class Stored(Protocol):
    """Rows that any worker can read."""

    @property
    def rows(self) -> int: ...

    def load(self) -> pl.DataFrame: ...


class Chunk(NamedTuple):
    """An Arrow table among others in a scratch file."""

    path: str
    offset: int
    size: int
    rows: int

    def load(self) -> pl.DataFrame:
        with Path(self.path).open("rb") as file:
            file.seek(self.offset)
            return pl.read_ipc(file.read(self.size))


def count(chunks: Iterable[Stored]) -> int:
    return sum(chunk.rows for chunk in chunks)


def load(chunks: Iterable[Stored]) -> pl.DataFrame:
    return pl.concat([chunk.load() for chunk in chunks], how="vertical_relaxed").rechunk()


def batches(runs: Iterable[Sequence[Stored]], most: int) -> Iterator[list[Stored]]:
    """Consecutive runs of chunks, joined while they have at most so many rows. None is cut."""
    batch: list[Stored] = []
    rows = 0
    for run in runs:
        if batch and rows + count(run) > most:
            yield batch
            batch, rows = [], 0
        batch += run
        rows += count(run)
    if batch:
        yield batch


def new_file(scratch: Path) -> Path:
    """Each attempt at a task writes under its own name, so a second one does no harm."""
    return scratch / secrets.token_hex(12)


def store(scratch: Path, frames: Iterable[pl.DataFrame]) -> list[Chunk]:
    chunks, path = [], str(new_file(scratch))
    with Path(path).open("wb") as file:
        for frame in frames:
            content = frame.write_ipc(None, compression="lz4").getbuffer()
            chunks.append(Chunk(path, file.tell(), file.write(content), len(frame)))
    return chunks


@dataclass(frozen=True)
class Shuffle:
    workers: Workers
    scratch: Path
    size: int  # the rows of a usual task; twice as many still fit

    def sample(
        self, chunks: Sequence[Stored], view: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> tuple[pl.DataFrame, int]:
        """A `view` of random rows, and how many of those stand for one task's."""
        rate = min(1, max(_SAMPLED / self.size, _LEAST_SAMPLE / count(chunks)))
        samples = self.workers.map(partial(_sample, view, rate), self._tasks(chunks))
        return pl.concat(samples, how="vertical_relaxed"), round(rate * self.size)

    def deal(self, chunks: Sequence[Stored], route: Route) -> dict[int, list[Chunk]]:
        """Each bucket that has rows, in order. Within one, rows keep their order."""
        buckets = defaultdict(list)
        for dealt in self.workers.map(partial(_deal, self.scratch, route), self._tasks(chunks)):
            for bucket, chunk in dealt:
                buckets[bucket].append(chunk)
        return dict(sorted(buckets.items()))

    def _tasks(self, chunks: Sequence[Stored]) -> Iterator[list[Stored]]:
        return batches(([chunk] for chunk in chunks), self.size)


def _sample(
    view: Callable[[pl.DataFrame], pl.DataFrame], rate: float, chunks: list[Stored]
) -> pl.DataFrame:
    frame = load(chunks)
    seed = [len(frame), *frame[ROW].head(1)]
    return view(frame.filter(np.random.default_rng(seed).random(len(frame)) < rate))


def _deal(scratch: Path, route: Route, chunks: list[Stored]) -> list[tuple[int, Chunk]]:
    frame, buckets = route(load(chunks))
    if frame.is_empty():
        return []
    members, starts = group(buckets, np.arange(len(frame)))
    frames = (frame[rows] for rows in np.split(members, starts[1:-1]))
    return list(zip(buckets[members[starts[:-1]]].tolist(), store(scratch, frames), strict=True))
