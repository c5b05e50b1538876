"""Launching kernels. With few boxes, that takes longer than running them."""

from typing import Any

import torch

_compiled: dict[tuple[Any, ...], Any] = {}


def launch(
    kernel: Any, programs: int, warps: int, values: tuple[Any, ...], *constants: Any
) -> None:
    """Run `kernel(*values, *constants)` on the current stream, with no fused multiply-add.

    Triton takes 20 µs to find the variant that fits the arguments, so this remembers it by their
    types. The kernel must therefore not specialise on a number, or on a caller's alignment.
    """
    key = kernel.fn, values[0].device, _types(values), *(getattr(c, "fn", c) for c in constants)
    if (compiled := _compiled.get(key)) is not None:
        compiled[programs, 1, 1](*values, *constants)
    else:
        options = {"num_warps": warps, "enable_fp_fusion": False}
        _compiled[key] = kernel[(programs,)](*values, *constants, **options)


def _types(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        [
            _types(v) if type(v) is tuple else v.dtype if isinstance(v, torch.Tensor) else type(v)
            for v in values
        ]
    )
