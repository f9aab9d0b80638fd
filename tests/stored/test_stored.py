"""What users stored with a release still opens. write.py made the files."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import soldx
from soldx._plan.choose import choose
from soldx._plan.memo import forget
from soldx._tuning.routines import request_for

from ..support.running import ON_GPU
from .write import DESCRIPTORS, INPUTS, TUNED, A, B, evaluated

STORED = Path(__file__).parent / "0.1.0"


def opened(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name, count", [("operators", 26), ("descriptors", 28)])
def test_operators_and_descriptors(name, count):
    stored = opened(name)
    assert len(stored) == count
    for text, value in stored:
        new = evaluated(text)
        assert (type(value), value, hash(value)) == (type(new), new, hash(new))
        assert repr(value) == repr(new) and value + soldx.Descriptor() == soldx.Descriptor() + new
        assert pickle.loads(pickle.dumps(value)) == new and b"soldx." not in pickle.dumps(new)


def test_operators_keep_their_attributes():
    stored = {type(value).__name__: value for _, value in opened("operators")}
    mode, job, size = stored["TransposeMode"], stored["Job"], stored["Size"]
    assert (mode.a, mode.b) == ("transposed", "conj_transposed")
    assert (job.jobu, job.jobvt) == ("some_vectors", "no_vectors")
    assert (size.m, size.n, size.k, stored["FillMode"].value) == (6, 4, 2, "upper")


def test_a_descriptor_runs():
    assert_close(dict(opened("descriptors"))[DESCRIPTORS[-1]](A, B).b, np.linalg.solve(A, B))


def test_results():
    stored = opened("results")
    posv, gesvd = stored["posv"], stored["gesvd"]
    assert type(posv) is type(evaluated(DESCRIPTORS[-1])(A, B))
    assert posv._fields == ("a", "b", "info") and posv.info.tolist() == [0, 0]
    assert_close(np.triu(posv.a), np.linalg.cholesky(A, upper=True))
    assert_close(posv.b, np.linalg.solve(A, B))
    assert_close(gesvd.s, np.linalg.svdvals(A))
    assert gesvd.u is None and gesvd.vt is None
    eigh, qr, svd = stored["eigh"], stored["qr"], stored["svd"]
    assert_close(A @ eigh.eigenvectors, eigh.eigenvectors * eigh.eigenvalues[:, None])
    assert_close(qr.Q @ qr.R, A)
    assert_close(svd.U * svd.S[:, None] @ svd.Vh, A)
    assert_close(stored["slogdet"].sign * np.exp(stored["slogdet"].logabsdet), np.linalg.det(-A))
    assert stored["resources"].registers > 0 and stored["resources"].spills == 0


def test_errors():
    bad_size, no_trait, failed, *others = opened("results")["errors"]
    assert type(bad_size) is soldx.DescriptorError and "0 is out of range" in str(bad_size)
    assert isinstance(no_trait, soldx.DescriptorError) and isinstance(no_trait, AttributeError)
    assert type(failed) is soldx.linalg.LinAlgError and "2 of 2 problems" in str(failed)
    kinds = soldx.BackendError, soldx.CompileError, soldx.LaunchError
    assert [(type(error), str(error)) for error in others] == [(kind, "why") for kind in kinds]


@pytest.mark.host
@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_tuning_result_takes_effect_and_its_report_opens(
    encoding, tmp_path, monkeypatch, request
):
    report = opened("report")
    (winner,) = report.winners
    assert (report.gpu, winner.use, winner.nanoseconds_before) == ("Some GPU", "columns", 100)
    assert winner.outcomes[winner.plan] == winner.nanoseconds == 13 and winner.plan in repr(report)

    def planned():
        spec = evaluated(TUNED)._spec
        return choose(request_for(spec, "columns", spec.architecture)).label

    assert planned() != winner.plan
    path = Path(shutil.copy(STORED / winner.path, tmp_path))
    if encoding:  # as an editor saves it
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    monkeypatch.setenv("SOLDX_TUNING_DIR", str(tmp_path))
    request.addfinalizer(forget)
    forget()
    assert planned() == winner.plan


def check_every_function(found, a, b, tall, d, e, tol):
    """`found` holds NumPy arrays, as write.every_function returns them."""
    lu, pivots = zip(*map(scipy.linalg.lu_factor, a), strict=True)
    expected = {
        "cho_solve": np.linalg.solve(a, b),
        "cholesky": np.linalg.cholesky(a, upper=True),
        "cond": np.linalg.cond(a, "fro"),
        "det": np.linalg.det(a),
        "eigh_tridiagonal": list(map(scipy.linalg.eigvalsh_tridiagonal, d, e)),
        "eigvalsh": np.linalg.eigvalsh(a)[:, 1:],
        "inv": np.linalg.inv(a),
        "lstsq": np.linalg.pinv(tall) @ b,
        "lu_solve": np.linalg.solve(a.mT, b),
        "matrix_rank": np.linalg.matrix_rank(a, tol=tol),
        "pinv": np.linalg.pinv(tall),
        "slogdet": np.linalg.slogdet(a),
        "solve": np.linalg.solve(a, b),
        "solve_triangular": np.linalg.solve(np.tril(a).mT, b),
        "svdvals": np.linalg.svdvals(a),
    }
    assert len(found) == 20
    for name, value in expected.items():
        assert_close(found[name], value)
    assert_close(np.tril(found["cho_factor"]), np.linalg.cholesky(a))
    assert_close(found["lu_factor"][0], lu)
    assert_close(found["lu_factor"][1], pivots)
    (w, v), (q, r), (u, s, vh) = found["eigh"], found["qr"], found["svd"]
    for product in v * w[:, None] @ v.mT, q @ np.triu(r), u * s[:, None] @ vh:
        assert_close(product, a)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    soldx.linalg.det(torch.eye(1))  # as the manual says, before loading
    return torch


def test_an_exported_program_loads_and_runs_on_another_batch(torch):
    if torch.__version__ < "2.13":
        pytest.skip("PyTorch does not promise to load what a later PyTorch saved")
    inputs = {name: array[[1, 0, 1]] for name, array in INPUTS.items()}
    program = torch.export.load(STORED / "linalg.pt2").module()
    tensors = {name: torch.tensor(x, requires_grad=name == "a") for name, x in inputs.items()}
    found = program(*tensors.values())
    check_every_function(
        torch.utils._pytree.tree_map(lambda x: x.detach().numpy(), found), **inputs
    )
    found["slogdet"][1].sum().backward()
    assert_close(tensors["a"].grad.numpy(), np.linalg.inv(inputs["a"]).mT)


def test_an_exported_programs_calls_keep_their_meaning(torch):
    """Read from the archive by hand, so that it runs with any PyTorch, and on its GPU."""
    device = "cuda" if ON_GPU and torch.cuda.is_available() else "cpu"
    with zipfile.ZipFile(STORED / "linalg.pt2") as archive:
        graph = json.loads(archive.read("linalg/models/model.json"))["graph_module"]["graph"]
    tensors, found = {name: torch.tensor(x, device=device) for name, x in INPUTS.items()}, {}
    for node in graph["nodes"]:
        name = node["target"].removeprefix("torch.ops.soldx.").removesuffix(".default")
        arrays, arguments = (given["arg"] for given in node["inputs"])
        results = getattr(torch.ops.soldx, name)(
            [tensors[array["name"]] for array in arrays["as_tensors"]], arguments["as_string"]
        )
        names = [result["name"] for result in node["outputs"][0]["as_tensors"]]
        tensors.update(zip(names, results, strict=True))
        values = [result.cpu().numpy() for result in results]
        found.setdefault(name, values[0] if len(values) == 1 or name == "lstsq" else values)
    check_every_function(found, **INPUTS)
