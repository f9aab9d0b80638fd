"""The columns "soldx" and "soldx_rows": the public batched call, in place."""

import functools
import time

import soldx
from soldx._call.ahead import built

from .descriptors import descriptor
from .problems import MATRICES, Array, Arrays, Case, Launch, Operand, Peer


def _as_indexed(op: Operand, array: Array) -> Array:
    """An operand of shape (batch, cols, rows), indexed as soldx takes it."""
    if op.name in MATRICES:
        return array.swapaxes(1, 2)
    return array[:, 0, 0] if op.name == "info" else array[:, 0]


def _bind(case: Case, solver: soldx.Descriptor, by_rows: bool, arrays: Arrays) -> Launch:
    indexed = {op.name: _as_indexed(op, arrays[op.name]) for op in case.operands}
    stand_ins = {}
    if by_rows:
        # The same memory, read in C order. `in_c_order` has put the inputs there that way.
        for op in case.operands:
            if op.name in MATRICES:
                indexed[op.name] = arrays[op.name].reshape(-1, op.rows, op.cols)
                if op.written:
                    stand_ins[op.name] = indexed[op.name].swapaxes(1, 2)
    inputs = [indexed[op.name] for op in case.operands if op.read]
    # A result also has the operands that are destroyed, and None for those that the Job leaves out.
    by_name = dict(zip((a.name for a in solver._spec.arguments), indexed.values(), strict=True))
    out = tuple(map(by_name.get, solver._spec.result_fields))

    def launch() -> Arrays:
        solver(*inputs, overwrite=True, out=out)
        return stand_ins

    return launch


def _build(solver: soldx.Descriptor, batch: int | None) -> dict[str, float]:
    start = time.perf_counter()
    built(solver._launches(batch), solver._spec.architecture)
    return {"compile_s": time.perf_counter() - start}


def peer(case: Case, solver: soldx.Descriptor, column: str, name: str) -> Peer:
    by_rows = column == "soldx_rows"
    arranged = solver + soldx.Arrangement("row_major" if by_rows else "col_major")
    bind = functools.partial(_bind, case, solver, by_rows)
    prepare = functools.partial(_build, arranged, case.problems or None)
    # A small batch can have a plan of its own, so a ramp would compile within a timed run.
    return Peer(column, name, bind, prepare=prepare, in_c_order=by_rows, ramps=False)


def peers(case: Case, column: str) -> list[Peer]:
    if (solver := descriptor(case)) is None:
        return []
    if column == "soldx_headline":
        headline = solver + soldx.Block(soldx.BlockDim(128))
        wanted = case == Case("potrf", "f64", 32)
        return [peer(case, headline, column, "Block(BlockDim(128))")] if wanted else []
    return [peer(case, solver, column, "batched call")]
