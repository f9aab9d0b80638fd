"""Shares the large outputs of one problem among many blocks, so that a small batch fills a GPU.

Blocks cannot meet. So each makes for itself whatever the kernel holds, and that must be little.
"""

from dataclasses import replace

from ..._plan.model import ceil_div
from ..ir import graph as g
from ..ir.graph import Node
from .model import FusedPlan
from .steps import Fill

TEAM = 256
BLOCK_ELEMENTS = 4096  # the fewest that are worth a block of their own
_OWN_TO_REPEATED = 2  # of a block's elements, at least


def elements(node: Node) -> int:
    """That a pass goes through to make it: its own, or its terms."""
    if isinstance(node, g.Product):
        return node.size * node.args[0].shape[1]
    return node.args[0].size if isinstance(node, g.Reduce) else node.size


def spread(plan: FusedPlan) -> FusedPlan | None:
    """For a plan whose team is TEAM. None if nothing would be shared."""
    steps = [step for step in plan.program.steps if isinstance(step, Fill)]
    if len(steps) < len(plan.program.steps):
        return None
    counts = {step: elements(step.driver or step.value) for step in steps}
    repeated = sum(counts[step] for step in steps if step.target.kind != "output")
    each = max(BLOCK_ELEMENTS, _OWN_TO_REPEATED * repeated)

    def blocks(step: Fill) -> int:
        """A product's tiles read their factors many times, and so stay with one cache."""
        if isinstance(step.driver, g.Product):
            return 1
        return min(step.target.size, ceil_div(counts[step], each))

    shares = {step: blocks(step) for step in steps if step.target.kind == "output"}
    return replace(plan, shares=shares) if any(count > 1 for count in shares.values()) else None
