"""Panels, with updates by the tile product (core/product.cuh)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Schedule, Setting, Work, ceil_div
from .general import reduction_bytes


def shapes(setting: Setting) -> list[tuple[int, int]]:
    """The panel widths and tile heights whose accumulators fit in registers."""
    return [(16, 16), (16, 32)] + [(32, 32)] * (not setting.spec.is_complex)


def tag(setting: Setting, width: int, height: int) -> str:
    return f"{{detail}}Blocked<{width}, {height}, {str(setting.architecture.fast_fp64).lower()}>"


def registers(setting: Setting, width: int, height: int) -> int:
    accumulator = width * height // WARP * (4 if setting.spec.is_complex else 2)
    return 48 + accumulator + (width + height) // 2 * min(setting.words, 2)


def work(setting: Setting, order: int, width: int, height: int, team: int) -> Work:
    """For a routine that takes `order` steps, a panel at a time."""
    spec, warps = setting.spec, team // WARP
    products = spec.routine.flops(spec) / 2 + setting.main.elements * width
    in_panels = setting.main.elements * width / 2 / WARP
    loads = products / WARP * (1 / width + 1 / height) * 2
    panels = ceil_div(order, width)
    waits = products / (16 * width * height) * 400 / warps
    return Work(
        (products / WARP / 2 + 2 * in_panels) / warps + 10 * order,
        (loads + in_panels) / warps + 2 * order,
        waits + 200 * order + 3000 * panels,
        products / width,
    )


def schedules(setting: Setting, order: int, header: str) -> Iterator[Schedule]:
    for width, height in shapes(setting):
        for team in setting.team_sizes:
            yield Schedule(
                name="blocked",
                parameters=(("width", width), ("height", height), ("team", team)),
                tag=tag(setting, width, height),
                header=header,
                team=team,
                registers=registers(setting, width, height),
                work=work(setting, order, width, height, team),
                patches=((8, 4),) * len(setting.spec.arguments),
                static_shared=reduction_bytes(setting, team),
            )
