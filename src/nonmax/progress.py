"""A progress bar, for a person who is watching."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Step = TypeVar("Step")


def tracked(steps: Sequence[Step], description: str, show: bool = True) -> Iterable[Step]:
    console = Console(stderr=True)
    hidden = not show or not (console.is_terminal or console.is_jupyter)
    return track(steps, description, console=console, transient=True, disable=hidden)
