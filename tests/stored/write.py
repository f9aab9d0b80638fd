"""Writes what a user of one release may have stored, into a folder named after that release.

    PYTHONPATH=<a checkout of the release> python tests/stored/write.py

Run it once for a release, and never change what it wrote: test_stored.py opens those files.
"""

import itertools
import math
import os
import pickle
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import soldx
from soldx import linalg

A = np.array([[[4.0, 1, 0], [1, 3, 1], [0, 1, 5]], [[2, -1, 0], [-1, 6, 2], [0, 2, 3]]])
B = np.array([[[1.0], [2], [3]], [[-1], [0], [4]]])
INPUTS = {
    "a": A,
    "b": B,
    "tall": A[..., :2].copy(),
    "d": A[:, 0].copy(),
    "e": A[:, 1, 1:].copy(),
    "tol": np.array([3.0, 4.0]),
}

# Each is stored as a pair of its text and its value.
OPERATORS = (
    "SM(80)",
    "Arrangement('row_major', 'col_major')",
    "BatchesPerBlock(4)",
    "Block(BlockDim(64), BatchesPerBlock(2))",
    "BlockDim(16, 4, 2)",
    "BlocksPerCluster(4)",
    "Cluster(TileSize(32))",
    "Diag('unit')",
    "Direct('backward')",
    "EigType(2)",
    "FillMode('upper')",
    "Function('gesvd')",
    "Job('some_vectors', 'no_vectors')",
    "LeadingDimension(9, 10)",
    "Order('blocks')",
    "Pivot('top')",
    "Precision('f64')",
    "Range('index')",
    "Side('right')",
    "Size(6, 4, 2)",
    "Storev('row_wise')",
    "Thread()",
    "TileSize(16)",
    "TransposeMode('transposed', 'conj_transposed')",
    "Type('complex')",
    "Vectors(1, 2, 3)",
)
DESCRIPTORS = (
    "Descriptor()",
    *(f"Descriptor({text})" for text in OPERATORS),
    "Size(3) + Precision('f64') + Function('posv') + FillMode('upper') + Block(BlockDim(64))",
)
TUNED = "Size(16) + Function('potrf') + FillMode('upper') + Block(BlockDim(64))"


def evaluated(text):
    return eval(text, {name: getattr(soldx, name) for name in soldx.__all__})


def every_function(a, b, tall, d, e, tol):
    """Each function of soldx.linalg, on positive definite matrices."""
    return {
        "cho_factor": linalg.cho_factor(a, lower=True)[0],
        "cho_solve": linalg.cho_solve(linalg.cho_factor(a), b),
        "cholesky": linalg.cholesky(a, upper=True),
        "cond": linalg.cond(a, "fro"),
        "det": linalg.det(a),
        "eigh": tuple(linalg.eigh(a, "U")),
        "eigh_tridiagonal": linalg.eigh_tridiagonal(d, e, eigvals_only=True),
        "eigvalsh": linalg.eigvalsh(a, subset_by_index=(1, 2)),
        "inv": linalg.inv(a, check=False),
        "lstsq": linalg.lstsq(tall, b, rcond=1e-9)[0],
        "lu_factor": linalg.lu_factor(a),
        "lu_solve": linalg.lu_solve(linalg.lu_factor(a), b, trans=1),
        "matrix_rank": linalg.matrix_rank(a, tol=tol),
        "pinv": linalg.pinv(tall),
        "qr": tuple(linalg.qr(a)),
        "slogdet": tuple(linalg.slogdet(a)),
        "solve": linalg.solve(a, b, assume_a="pos"),
        "solve_triangular": linalg.solve_triangular(a, b, trans="T", lower=True),
        "svd": tuple(linalg.svd(a, full_matrices=False)),
        "svdvals": linalg.svdvals(a),
    }


def raised(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    raise AssertionError("nothing was raised")


def results():
    posv = evaluated(DESCRIPTORS[-1])
    return {
        "posv": posv(A, B),
        "gesvd": evaluated("Size(3) + Precision('f64') + Function('gesvd')")(A),
        "eigh": linalg.eigh(A),
        "qr": linalg.qr(A),
        "slogdet": linalg.slogdet(-A),
        "svd": linalg.svd(A),
        "resources": posv.resources(),
        "errors": [
            raised(soldx.Size, 0),
            raised(getattr, soldx.Descriptor(), "m_size"),
            raised(linalg.cholesky, -A),
            *(kind("why") for kind in (soldx.BackendError, soldx.CompileError, soldx.LaunchError)),
        ],
    }


def tuned():
    """The tuner's report and its file. Timing is staged, so that the general schedule wins."""
    from soldx._architectures import ARCHITECTURES
    from soldx._plan import saved
    from soldx._tuning import bench, search, trial, winners

    gpu = bench.Emulator(replace(ARCHITECTURES[900], gpu="Some GPU"))
    gpu.build, counter = lambda *_: 0, itertools.count(100)
    winners.bench_for, search.HOPELESS = lambda *_: gpu, math.inf
    trial.Trial.__init__ = lambda *_: None
    trial.Trial.nanoseconds = lambda _, p: next(counter) / (1 + 9 * (p.schedule.name == "general"))
    saved.folder, time.time = lambda: Path("tuning"), lambda: 1.7e9
    return soldx.tune(evaluated(TUNED), uses=["columns"], candidates=99, progress=False)


def exported(path):
    import torch

    class Program(torch.nn.Module):
        def forward(self, a, b, tall, d, e, tol):
            return every_function(a, b, tall, d, e, tol)

    batches = [{0: torch.export.Dim("batch", min=2)}] * len(INPUTS)
    examples = tuple(map(torch.tensor, INPUTS.values()))
    program = torch.export.export(Program(), examples, dynamic_shapes=batches)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which names the folders of whoever wrote it
    torch.export.save(program, path)


def main():
    (folder := Path(__file__).resolve().parent / soldx.__version__).mkdir()
    os.chdir(folder)
    stored = {
        "operators": [(text, evaluated(text)) for text in OPERATORS],
        "descriptors": [(text, evaluated(text)) for text in DESCRIPTORS],
        "results": results(),
        "report": tuned(),
    }
    for name, value in stored.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    exported("linalg.pt2")


if __name__ == "__main__":
    main()
