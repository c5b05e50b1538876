"""Finding the pictures of a truth's images."""

from pathlib import Path
from typing import Any

from nonmax.errors import InputError, examples, require
from nonmax.scoring.alignment import Names
from nonmax.truth import Truth

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}


def find_pictures(folder: Path, truth: Truth) -> dict[Any, Path]:
    """By image: the file below `folder` whose name, apart from its suffix, is the image's."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of pictures")
    names = Names(truth.image_ids, truth.image_names)
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    found: dict[Any, Path] = {}
    for path in files:
        code = names.find(path.relative_to(folder).as_posix())
        if code >= 0 and (other := found.setdefault(truth.image_ids[code], path)) != path:
            raise InputError(
                f"{other} and {path} could each be the image {truth.image_ids[code]!r}"
            )
    if not found:
        raise InputError(
            f"no picture in {folder} ({examples(path.name for path in files)}) "
            f"is named like an image of the truth ({examples(truth.image_ids)})"
        )
    return found


def open_picture(path: Path) -> Any:
    """A Pillow image, of which only the header has been read."""
    pillow = require("PIL.Image", "reading pictures")
    try:
        return pillow.open(path)
    except (OSError, pillow.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None


def picture_sizes(folder: Path, truth: Truth) -> dict[Any, tuple[float, float]]:
    sizes = {}
    for image, path in find_pictures(folder, truth).items():
        with open_picture(path) as picture:
            sizes[image] = picture.size
    return sizes
