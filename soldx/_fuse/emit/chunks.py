"""How many elements one instruction can copy between two arrays of the same shape."""

import math

from ..plan.placement import packed_strides
from ..plan.steps import Buffer
from .expressions import Memory


def _aligned_width(like: Buffer, memories: tuple[Memory, ...]) -> int:
    return max(1, min(memory.alignment for memory in memories) // like.dtype.itemsize)


def line_width(like: Buffer, *memories: Memory) -> int:
    """Along the last axis."""
    width = math.gcd(like.shape[-1], _aligned_width(like, memories))
    for memory in memories:
        *leading, last = memory.strides or (0,)
        if last != 1:
            return 1
        width = math.gcd(width, *(step for step in leading if isinstance(step, int)))
    return width


def run_width(like: Buffer, *memories: Memory) -> int:
    """If each array is one unbroken run in C order; else 0."""
    if not like.size or any(memory.strides != packed_strides(like.shape) for memory in memories):
        return 0
    return math.gcd(like.size, _aligned_width(like, memories))
