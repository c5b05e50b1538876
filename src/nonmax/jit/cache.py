"""The disk cache of compiled kernels.

It differs from Numba's own in two ways. An edit to any source of the package makes it stale, since
a kernel holds code from many files. And a cache that was filled ahead of time is read even where
it can no longer be written, as in a container image.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime import rtsys


@functools.cache
def _package_digest() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _cache_in(folder: type[Any], function: Callable[..., Any]) -> Any:
    """Numba's cache of `function` in one kind of folder, whether or not that can be written."""

    class Locator(folder):
        def get_source_stamp(self) -> Any:
            return super().get_source_stamp(), _package_digest()

        @classmethod
        def from_function(cls, function: Callable[..., Any], path: str) -> Any:
            return cls(function, path)

    class Implementation(caching.CompileResultCacheImpl):
        _locator_classes = (Locator,)

    class Cache(caching.FunctionCache):
        _impl_class = Implementation

    return Cache(function)


class KernelCache(caching.NullCache):
    """Loads from the first folder that has the kernel, and saves to the first that takes it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _caches(self) -> list[Any]:
        if not Path(inspect.getfile(self._function)).is_file():
            return []
        if caching.config.CACHE_DIR:
            folders = [caching.UserProvidedCacheLocator]
        else:
            folders = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        return [_cache_in(folder, self._function) for folder in folders]

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own way first imports its whole compiler, which takes 0.2 s. Code that is
        # compiled already needs only the runtime.
        rtsys.initialize(context)
        for cache in self._caches:
            with contextlib.suppress(OSError):
                if compiled := cache._load_overload(signature, context):
                    return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for cache in self._caches:
            with contextlib.suppress(OSError):
                cache.save_overload(signature, compiled)
                return
