"""One file a method: a frozen value, its citation, and its rule on one of the engine's drivers."""

from nonmax.methods.greedy import Greedy

__all__ = ["Greedy"]
