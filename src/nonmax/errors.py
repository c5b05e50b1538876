"""The errors that bad input raises, and the checks of single arguments."""

import importlib
import itertools
import math
import operator
from collections.abc import Collection, Iterable
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message says why, and how to go on."""


class RowError(InputError):
    """One row of the input cannot be used. `advice` names keywords that not every caller has."""

    def __init__(self, row: int, cause: str, advice: str = "") -> None:
        super().__init__(row, cause, advice)
        self.row, self.cause, self.advice = row, cause, advice

    def at(self, place: str) -> str:
        """The message, with the row named as the caller knows it."""
        return f"{place}: {self.cause}{self.advice}"

    def __str__(self) -> str:
        return self.at(f"row {self.row}")


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float within closed limits."""
    try:
        result = math.nan if isinstance(value, str | bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not low <= result <= high:
        limits = f" from {low:g} to {high:g}" if high < math.inf else ""
        raise InputError(f"{name} must be a number{limits}, got {value!r}")
    return result


def positive(name: str, value: Any) -> float:
    if not 0 < number(name, value) < math.inf:
        raise InputError(f"{name} must be a positive number, got {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def whole_number(name: str, value: Any, low: int) -> int:
    if not hasattr(value, "__index__") or isinstance(value, bool) or value < low:
        raise InputError(f"{name} must be a whole number, {low} or more, got {value!r}")
    return operator.index(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value


class MissingExtraError(ImportError):
    """A library that comes with an extra is not installed."""


def require(module: str, purpose: str, extra: str = "evaluate") -> Any:
    """Import a module that comes with an extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{purpose} needs {error.name}: in the nonmax folder, run pip install ".[{extra}]"'
        ) from error


def examples(values: Iterable[Any], most: int = 4) -> str:
    """The first few of some values, for a message."""
    shown = [repr(value) for value in itertools.islice(values, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most)) or "none"
