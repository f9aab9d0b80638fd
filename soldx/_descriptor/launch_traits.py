"""The traits of a descriptor that follow from the plan of `execute`, which tuning may change."""

import operator
from dataclasses import replace
from typing import Any

from .. import _operators as op
from .._architectures import ARCHITECTURES
from .._errors import DescriptorError, MissingTraitError
from .._plan.embedding import Embedding
from .._plan.memo import Memo
from .._spec import Spec
from .._spec.rules import leading_dimension_conflict
from .._system.forks import cached_property
from .traits import Trait, Traits

_behind_source: dict[Spec, Embedding] = {}  # of the latest text that `source()` gave for each


def _of_launch(doc: str) -> Trait[Any]:
    return Trait(lambda traits, name: traits._as_in_source(name), doc)


class LaunchTraits(Traits):
    def _embedding(self, wanted: str) -> Embedding:
        if (spec := self._complete(wanted)).execution is None:
            raise MissingTraitError(
                f"{wanted} needs an execution operator. "
                f"Add Thread(), Block() or Cluster() to {self!r}."
            )
        return self._planned.get(Embedding) or self._planned.keep(
            Embedding, Embedding(spec, spec.architecture)
        )

    @cached_property
    def _planned(self) -> Memo[Embedding]:
        return Memo()

    def _in_force(self, name: str) -> Any:
        """None for a trait that its execution lacks."""
        embedding = self._embedding(name)
        has_it = name in embedding.launch_traits or name == "workspace_size"
        is_block = name.endswith("block_dim") and not self.is_thread_execution
        return getattr(embedding, name) if has_it or is_block else None

    def _hold_traits(self) -> None:
        embedding = self._embedding("source()")
        _behind_source[embedding.spec] = embedding

    def _as_in_source(self, name: str) -> Any:
        """A launch sized for one plan would overrun the memory of text made for another."""
        if (value := self._in_force(name)) is None:
            raise MissingTraitError(f"{name} does not apply under {self._stated[op.Execution]!r}.")
        earlier = _behind_source.get(self._complete(name))
        if earlier and (taken := getattr(earlier, name)) != value:
            raise DescriptorError(
                f"tuning has changed {name} from {taken} to {value} since source() was called for "
                f"{self!r}. Call source() again first, and compile the new text."
            )
        return value

    block_dim: Trait[tuple[int, int, int]] = _of_launch("The block to launch with.")
    suggested_block_dim: Trait[tuple[int, int, int]] = _of_launch("The fastest block known.")
    max_threads_per_block: Trait[int] = _of_launch("The product of block_dim.")
    min_blocks_per_multiprocessor: Trait[int] = _of_launch("For __launch_bounds__.")
    batches_per_block: Trait[int] = _of_launch("Problems that one `execute` solves.")
    suggested_batches_per_block: Trait[int] = _of_launch("The fastest BatchesPerBlock known.")
    shared_memory_size: Trait[int] = _of_launch("The dynamic shared bytes to launch with.")
    blocks_per_cluster: Trait[int] = _of_launch("The blocks in a cluster.")
    tile_size: Trait[int] = _of_launch("The edge of a cluster's tiles.")
    suggested_tile_size: Trait[int] = _of_launch("The fastest TileSize known.")

    @property
    def workspace_size(self) -> int:
        """Elements of `work` that one call of `execute` needs."""
        return int(self._as_in_source("workspace_size"))

    def get_shared_memory_size(
        self, lda: int | None = None, ldb: int | None = None, ldc: int | None = None
    ) -> int:
        """`shared_memory_size` for leading dimensions that are given at run time."""
        own = self.shared_memory_size
        embedding = self._embedding("get_shared_memory_size")
        given = zip((lda, ldb, ldc), embedding.spec.slots, strict=True)
        leading = tuple(slot.ld if ld is None else operator.index(ld) for ld, slot in given)
        spec = replace(embedding.spec, leading_dimensions=leading)
        if conflict := leading_dimension_conflict(spec):
            raise DescriptorError(conflict)
        return (
            own if self.is_cluster_execution else replace(embedding, spec=spec).shared_memory_size
        )

    def is_supported(self, sm: int | None = None) -> bool:
        """Whether it can run on that architecture; by default its own."""
        spec = self._complete("is_supported")
        architecture = spec.architecture if sm is None else ARCHITECTURES[op.SM(sm).value]
        return spec.execution is None or Embedding(spec, architecture).is_supported
