"""The plan behind `execute`, and the launch that it suggests."""

from dataclasses import dataclass, replace

from .._architectures import Architecture
from .._errors import DescriptorError
from .._spec import Spec
from .._system.forks import cached_property
from .candidates import bytes_needed, fits
from .choose import choose
from .model import Plan, PlanRequest


def _plan(spec: Spec, architecture: Architecture) -> Plan:
    return choose(PlanRequest.for_execute(spec, architecture))


@dataclass(frozen=True)
class Embedding:
    """A spec that has an execution operator, on one architecture."""

    spec: Spec
    architecture: Architecture

    @cached_property
    def _in_force(self) -> Spec:
        """`execute` solves one problem unless told otherwise; a batched call is free."""
        return replace(self.spec, batches_per_block=self.spec.batches_per_block or 1)

    @cached_property
    def plan(self) -> Plan:
        return _plan(self._in_force, self.architecture)

    @property
    def suggested_block_dim(self) -> tuple[int, int, int]:
        return _plan(replace(self._in_force, block_dim=None), self.architecture).threads, 1, 1

    @property
    def suggested_batches_per_block(self) -> int:
        return _plan(replace(self.spec, batches_per_block=None), self.architecture).problems

    @property
    def suggested_tile_size(self) -> int | None:
        return replace(self, spec=replace(self.spec, tile_size=None)).tile_size

    @property
    def block_dim(self) -> tuple[int, int, int]:
        return self.spec.block_dim or (self.plan.threads, 1, 1)

    @property
    def tile_size(self) -> int | None:
        distribution = self.plan.schedule.distribution
        return distribution.tile_size if distribution else None

    @property
    def max_threads_per_block(self) -> int:
        return self.plan.threads

    @property
    def min_blocks_per_multiprocessor(self) -> int:
        return 1

    @property
    def batches_per_block(self) -> int:
        return self.plan.problems

    @property
    def blocks_per_cluster(self) -> int:
        return self.plan.blocks

    @property
    def shared_memory_size(self) -> int:
        return self.plan.shared_bytes

    @property
    def workspace_size(self) -> int:
        return self.plan.scratch.elements * self.plan.problems

    @property
    def launch_traits(self) -> tuple[str, ...]:
        """The names of the integer traits that this execution has."""
        common = ("max_threads_per_block", "shared_memory_size")
        if self.spec.execution == "block":
            batches = ("batches_per_block", "suggested_batches_per_block")
            return *common, "min_blocks_per_multiprocessor", *batches
        if self.spec.execution == "cluster":
            tiles = ("tile_size", "suggested_tile_size") if self.tile_size else ()
            return *common, "blocks_per_cluster", *tiles
        return ()

    @property
    def _has_too_many_blocks(self) -> bool:
        """A device that is present answers for itself, at the launch."""
        blocks = self.spec.blocks_per_cluster or 0
        return blocks > self.architecture.cluster_blocks and not self.architecture.gpu

    @property
    def is_supported(self) -> bool:
        if self.spec.execution == "cluster" and not self.architecture.has_clusters:
            return False
        if self._has_too_many_blocks:
            return False
        return fits(PlanRequest.for_execute(self._in_force, self.architecture), self.plan)

    def require_support(self) -> None:
        if self.is_supported:
            return
        target = self.architecture.target
        if self.spec.execution == "cluster" and not self.architecture.has_clusters:
            raise DescriptorError(f"Cluster() needs sm_90 or later, not {target}. Use Block().")
        if self._has_too_many_blocks:
            raise DescriptorError(
                f"{target} is sure to run clusters of at most {self.architecture.cluster_blocks} "
                f"blocks, not {self.spec.blocks_per_cluster}. Use fewer, or leave SM out and let "
                "the GPU decide."
            )
        raise DescriptorError(
            f"{self.spec.routine.name} under {str(self.spec.execution).title()}() needs "
            f"{bytes_needed(self.plan)} bytes of shared memory in each block, and {target} allows "
            f"{self.architecture.shared_bytes}. {self._what_would_fit()}A batched call with no "
            "execution operator takes any size."
        )

    def _would_fit(self, spec: Spec) -> bool:
        return Embedding(spec, self.architecture).is_supported

    def _what_would_fit(self) -> str:
        spec = self.spec
        if spec.execution == "cluster":
            for blocks in range(max(2, self.plan.blocks), self.architecture.cluster_blocks + 1):
                if self._would_fit(
                    freed := replace(spec, blocks_per_cluster=blocks, tile_size=None)
                ):
                    tile = Embedding(freed, self.architecture).tile_size
                    with_tile = f" + TileSize({tile})" if tile else ""
                    return f"BlocksPerCluster({blocks}){with_tile} would fit. "
        room = self.architecture.shared_bytes / bytes_needed(self.plan)
        if (batches := int(self.plan.problems * room)) > 0:
            while batches > 1 and not self._would_fit(replace(spec, batches_per_block=batches)):
                batches -= 1
            return f"BatchesPerBlock({batches}) would fit. "
        one = replace(spec, batches_per_block=None, leading_dimensions=(None,) * 3, tile_size=None)
        if self._would_fit(one):
            return "It would fit without LeadingDimension's padding. "
        longest, low = max(spec.m, spec.n, spec.k), 1
        high = longest

        def clipped(limit: int) -> Spec:
            return replace(one, m=min(one.m, limit), n=min(one.n, limit), k=min(one.k, limit))

        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self._would_fit(clipped(middle)) else (low, middle)
        fitting = clipped(low)
        return f"Size({fitting.m}, {fitting.n}, {fitting.k}) would fit. "
