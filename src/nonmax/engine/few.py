"""Check, rank, group and sweep in a single kernel.

With a few boxes, each step from Python into a kernel costs as much as the work itself.
"""

import numpy as np

from nonmax.engine.grouping import gather
from nonmax.engine.ranking import rank_few
from nonmax.engine.sweep import Reach, list_kept, sweep_flat
from nonmax.engine.tree import tree_bytes
from nonmax.geometry.overlap import IOU
from nonmax.geometry.validity import all_valid
from nonmax.jit import kernel
from nonmax.jit.memory import carve, pointer
from nonmax.types import Floats, Rows

FEW = 4096
UNRANKED = 256  # up to so many boxes, the kernel ranks them itself

_BYTES = tree_bytes(0, 8)
_BYTES_A_BOX = tree_bytes(1, 8) - _BYTES + 32


@kernel
def sweep_few(
    boxes: Floats, scores: Floats, labels: Rows, ranked: Rows, threshold: float, floor: float
) -> Rows | None:
    """The survivors by IoU, or None if a row is invalid.

    `labels` is empty where there are none. `ranked` is read only past `UNRANKED` boxes.
    """
    if not all_valid(boxes, scores):
        return None
    count = len(scores)
    whole = np.empty((_BYTES + _BYTES_A_BOX * count) >> 3, np.int64)
    members = order = survivors = pointer(whole)
    grouped = carve(order, count, np.int64)
    starts = carve(grouped, count, np.int64)
    kept = carve(starts, count + 2, np.uint8)
    memory = carve(kept, count, np.int64)
    for row in range(count):
        kept[row] = 0

    if count <= UNRANKED:
        count = rank_few(pointer(scores), count, floor, order, memory)
    else:
        members = order = pointer(ranked)
        count = len(ranked)
    groups, starts[0], starts[1] = 1, 0, count
    if len(labels):
        members = grouped
        groups = gather(labels, order, count, members, starts, memory)
    reach = Reach(IOU, threshold, False, carve(memory, 0, np.float64))
    for group in range(groups):
        sweep_flat(pointer(boxes), members, starts[group], starts[group + 1], reach, kept, memory)

    result = np.empty(list_kept(order, count, kept, survivors), np.int64)
    for at in range(len(result)):
        result[at] = whole[at]  # this last use keeps `whole` alive for the pointers into it
    return result
