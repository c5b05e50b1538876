"""What a JSON file said of each row, so that writing it again changes only what has changed.

Columns cannot hold all of it: nested members, the type of each number, heights, the file's head.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ORIGINAL = "original_record"  # the column that carries them
GEOMETRY = "the geometry"  # a cell that no column has, made of a row's bounds and checksum


@dataclass(frozen=True, repr=False)
class Original:
    filetype: str
    record: Any  # the row's JSON object
    head: Any  # the file's object, without its rows; None if the file is a bare list
    names: Mapping[str, str]  # nonmax's names for the columns, to the file's
    cells: Mapping[str, Any]  # the row as it was read

    def changes(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        """The cells that are new or different, under the file's names."""
        return {
            self.names.get(name, name): value
            for name, value in cells.items()
            if name not in self.cells or not _same(self.cells[name], value)
        }


def _same(a: Any, b: Any) -> bool:
    return bool(a == b or (a != a and b != b))
