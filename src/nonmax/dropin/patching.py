"""Installing replacements in another library, and taking them out again."""

from collections.abc import Iterable, MutableMapping
from typing import Any


class Patch:
    """In force from when it is made, until `undo()` or the end of its `with` block."""

    def __init__(self, replacements: Iterable[tuple[Any, str, Any]]) -> None:
        """Each is an object or a dictionary, a name in it, and the new value."""
        self._originals = [
            (owner, name, _swap(owner, name, new)) for owner, name, new in replacements
        ]

    def undo(self) -> None:
        while self._originals:
            _swap(*self._originals.pop())

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def _swap(owner: Any, name: str, new: Any) -> Any:
    if isinstance(owner, MutableMapping):
        old, owner[name] = owner[name], new
    else:
        old = getattr(owner, name)
        setattr(owner, name, new)
    return old
