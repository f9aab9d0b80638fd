"""What the planner needs to know of each GPU architecture."""

from dataclasses import dataclass

WARP = 32
MAX_THREADS = 1024
SCHEDULERS = 4  # in a multiprocessor; each has its own share of the registers
REGISTERS_PER_SM = 65536
MAX_REGISTERS = 255  # of one thread
DEFAULT_SM = 900
PORTABLE_CLUSTER_BLOCKS = 8


@dataclass(frozen=True)
class Architecture:
    code: int  # 900 for sm_90
    shared_bytes: int  # the most that a block can have
    fast_fp64: bool  # full-rate FP64, with tensor cores; core/product.cuh lists the same
    gpu: str = ""  # the model, if this is a device's; saved tuning results are kept by it

    @property
    def has_clusters(self) -> bool:
        return self.code >= 900

    @property
    def cluster_blocks(self) -> int:
        """The most that are promised. Only data-centre GPUs are documented to take more than 8."""
        return 16 if 900 <= self.code < 1100 else PORTABLE_CLUSTER_BLOCKS * self.has_clusters

    @property
    def target(self) -> str:
        return f"sm_{self.code // 10}"


ARCHITECTURES = {
    code: Architecture(code, kib * 1024, fast_fp64)
    for code, kib, fast_fp64 in (
        (750, 64, False),
        (800, 163, True),
        (860, 99, False),
        (870, 163, False),
        (890, 99, False),
        (900, 227, True),
        (1000, 227, True),
        (1030, 227, False),
        (1070, 227, False),
        (1100, 227, False),
        (1200, 99, False),
        (1210, 99, False),
    )
}


def of_device(code: int, shared_bytes: int, gpu: str = "") -> Architecture:
    """The nearest listed architecture at or below a device's, with the device's own limits."""
    nearest = max((known for known in ARCHITECTURES if known <= code), default=min(ARCHITECTURES))
    return Architecture(code, shared_bytes, ARCHITECTURES[nearest].fast_fp64, gpu)


def register_limit(threads: int) -> int:
    """The most registers that each thread of a block can have."""
    warps_per_scheduler = -(-threads // (SCHEDULERS * WARP))
    return min(
        MAX_REGISTERS, REGISTERS_PER_SM // (SCHEDULERS * WARP * warps_per_scheduler) // 8 * 8
    )
