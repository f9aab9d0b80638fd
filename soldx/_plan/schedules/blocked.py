"""Panels, with updates by the tile product (core/product.cuh)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from .general import reduction_bytes


def shapes(request: PlanRequest) -> list[tuple[int, int]]:
    """The panel widths and tile heights whose accumulators fit in registers."""
    return [(16, 16), (16, 32)] + [(32, 32)] * (not request.spec.is_complex)


def tag(request: PlanRequest, width: int, height: int) -> str:
    return f"{{detail}}Blocked<{width}, {height}, {str(request.architecture.fast_fp64).lower()}>"


def registers(request: PlanRequest, width: int, height: int) -> int:
    accumulator = width * height // WARP * (4 if request.spec.is_complex else 2)
    return 48 + accumulator + (width + height) // 2 * min(request.words, 2)


def effort(request: PlanRequest, order: int, width: int, height: int, team: int) -> Effort:
    """For a routine that takes `order` steps, a panel at a time."""
    spec, warps = request.spec, team // WARP
    products = spec.routine.flops(spec) / 2 + request.main.elements * width
    in_panels = request.main.elements * width / 2 / WARP
    loads = products / WARP * (1 / width + 1 / height) * 2
    panels = ceil_div(order, width)
    waits = products / (16 * width * height) * 400 / warps
    return Effort(
        (products / WARP / 2 + 2 * in_panels) / warps + 10 * order,
        (loads + in_panels) / warps + 2 * order,
        waits + 200 * order + 3000 * panels,
        products / width,
    )


def schedules(request: PlanRequest, order: int, header: str) -> Iterator[Schedule]:
    for width, height in shapes(request):
        for team in request.team_sizes:
            yield Schedule(
                name="blocked",
                parameters=(("width", width), ("height", height), ("team", team)),
                tag=tag(request, width, height),
                header=header,
                team=team,
                registers=registers(request, width, height),
                effort=effort(request, order, width, height, team),
                patches=((8, 4),) * len(request.spec.arguments),
                static_shared=reduction_bytes(request, team),
            )
