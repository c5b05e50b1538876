"""Suppressing more boxes than fit one machine's memory, on Dask.

Dask runs the tasks, and runs them again if a worker dies. Rows travel between tasks in scratch
files beside the output, so a worker holds only those of the task at hand.
"""

from nonmax.scale.cluster.images import check, suppress_parts
from nonmax.scale.cluster.job import Job
from nonmax.scale.cluster.parts import Parts
from nonmax.scale.cluster.workers import connected

__all__ = ["Job", "Parts", "check", "connected", "suppress_parts"]
