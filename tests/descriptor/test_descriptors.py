"""Operators, the rules for joining them, and traits."""

import copy
import doctest
import itertools
import pickle
import subprocess
import sys
import typing

import numpy as np
import pydantic
import pytest

import soldx
from soldx import (
    SM,
    Arrangement,
    BatchesPerBlock,
    Block,
    BlockDim,
    BlocksPerCluster,
    Cluster,
    DescriptorError,
    Diag,
    FillMode,
    Function,
    Job,
    LeadingDimension,
    Precision,
    Side,
    Size,
    Thread,
    TileSize,
    Type,
)

pytestmark = pytest.mark.host

POTRF = Size(32) + Precision("f64") + Function("potrf")
HEADLINE = POTRF + Block(BlockDim(128))


def evaluate(text):
    return eval(text, vars(soldx).copy() | {"np": np})


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("Precision('DOUBLE')", "Precision('f64')"),
        ("Precision(np.float32)", "Precision('float')"),
        ("Precision(np.dtype('f8'))", "Precision('f64')"),
        ("SM(90)", "SM(900)"),
        ("SM(120)", "SM(1200)"),
        ("Function('PoTrF')", "Function('potrf')"),
        ("TransposeMode('Conj_Trans')", "TransposeMode('conj_transposed')"),
        ("TransposeMode('trans')", "TransposeMode(a='transposed', b='non_trans')"),
        ("TransposeMode('trans', 'TRANS')", "TransposeMode('transposed', b='transposed')"),
        ("Size(np.int64(4))", "Size(m=4, n=4, k=1)"),
        ("Job('all_vectors')", "Job('all_vectors', 'all_vectors')"),
        ("Arrangement('row_major')", "Arrangement('row_major', 'row_major', 'row_major')"),
        ("LeadingDimension(5, ldc=7)", "LeadingDimension(5, 5, 7)"),
        ("Block(BatchesPerBlock(2), BlockDim(64))", "Block(BlockDim(64, 1), BatchesPerBlock(2))"),
    ],
)
def test_spellings(text, same):
    operator = evaluate(text)
    assert operator == evaluate(same) == evaluate(repr(operator))
    assert hash(operator) == hash(evaluate(same))
    assert pickle.loads(pickle.dumps(operator)) == operator


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Size(0)", "Size: m: 0 is out of range"),
        ("Size(4, 65537)", "n: 65537 is out of range.*65,536"),
        ("Size(4.0)", "not an integer"),
        ("Size(True)", "not an integer"),
        ("Size('4')", "not an integer"),
        ("Precision('f16')", "Choose from 'f32' or 'f64'"),
        ("Precision(np.complex64)", r"Precision\('f32'\) \+ Type\('complex'\)"),
        ("Precision(None)", "not known"),
        ("Function('potfr')", "Did you mean 'potrf'"),
        ("Function('getrf')", "Did you mean 'getrf_no_pivot' or 'getrf_partial_pivot'"),
        ("FillMode('uper')", "Did you mean 'upper'"),
        ("EigType(4)", "from 1 to 3"),
        ("SM(700)", "not a supported architecture"),
        ("BlockDim(16)", "16 threads"),
        ("BlockDim(32, 33)", "1056 threads"),
        ("BlockDim(1, 1, 128)", "z: 128 is out of range"),
        ("BatchesPerBlock(0)", "out of range"),
        ("BlocksPerCluster(17)", "from 1 to 16"),
        ("Block(TileSize(4))", "cannot hold TileSize"),
        ("Block(128)", "cannot hold 128"),
        ("Thread(BlockDim(32))", "cannot hold"),
        ("Block(BlockDim(32), BlockDim(64))", "twice"),
        ("Size(4) + Size(4)", "Size is given twice"),
        ("Block(BlockDim(32)) + BlockDim(32)", "BlockDim is given twice"),
        ("Thread() + Block()", "one execution operator"),
        ("BlockDim(32) + Thread()", r"only under Block\(\) or Cluster\(\)"),
        ("Block() + BlocksPerCluster(2)", r"only under Cluster\(\)"),
        ("Cluster() + BatchesPerBlock(2)", r"only under Block\(\)"),
        ("BatchesPerBlock(2) + TileSize(2)", "Keep one"),
        ("Cluster() + SM(800)", r"SM\(900\) or later"),
        ("Cluster() + Function('trsm')", "Cluster runs only.*potrf"),
        ("Size(8) + TileSize(9)", "at most 8"),
        ("Size(8) + Cluster(BlocksPerCluster(1), TileSize(4))", r"TileSize\(8\)"),
        ("Function('potrf') + Side('left')", "potrf does not take Side.*trsm"),
        ("Function('potrs') + TransposeMode('non_trans')", "does not take TransposeMode"),
        ("Function('geqrf') + TransposeMode('trans')", "takes only 'non_transposed'"),
        ("Function('modified_lu') + TransposeMode('non_trans')", "does not take TransposeMode"),
        ("Function('herk') + TransposeMode('trans', 'trans')", "takes one TransposeMode, not a"),
        ("TransposeMode('trans', 'conj')", "TransposeMode: b: 'conj' is not known"),
        ("Size(4, 2) + Function('syrk')", "m must equal n"),
        ("Function('trsm') + Job('no_vectors')", "does not take Job"),
        ("Function('posv') + EigType(1)", "does not take EigType"),
        ("Size(4, 2) + Function('posv')", r"Size\(n, n, k\)"),
        ("Size(4, 4, 2) + Function('potrf')", "does not use k"),
        ("Size(4, 4, 2) + Function('trsm')", "does not use k"),
        ("Size(2049) + Function('potrf')", r"2\^22"),
        ("Size(4) + Function('potrf') + LeadingDimension(3)", "lda is 3.*at least 4"),
        (
            "Size(4, 4, 9) + Function('posv') + LeadingDimension(4) + Arrangement('row_major')",
            "ldb is 4",
        ),
        ("Size(4) + Function('potrf') + LeadingDimension(2**30)", r"2\^31"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(DescriptorError, match=message):
        evaluate(text)


@pytest.mark.parametrize("name", ["getrf_no_pivot", "getrf_partial_pivot", "geqrf", "gelqf"])
def test_factorisations_accept_the_default_transpose_mode(name):
    assert evaluate(f"Size(4) + Function('{name}') + TransposeMode('non_trans')").is_complete


def test_a_leading_dimension_waits_for_its_arrangement():
    partial = Size(9, 9, 2) + Function("posv") + LeadingDimension(9, 2)
    assert (partial + Arrangement("row_major")).ldb == 2
    with pytest.raises(DescriptorError, match="ldb is 2"):
        (partial + Block()).source("S")


def test_order_and_nesting_do_not_matter():
    operators = [Size(32), Precision("f64"), Function("potrf"), Block(), BlockDim(128)]
    for first, second, *rest in itertools.permutations(operators):
        descriptor = first + (second + soldx.Descriptor(*rest))
        assert descriptor == HEADLINE and hash(descriptor) == hash(HEADLINE)
    assert POTRF + Block(BlockDim(64)) != HEADLINE


def test_descriptors_are_values():
    full = Size(3, 5) + Function("trsm") + Side("right") + Diag("unit") + Type("complex") + Thread()
    for descriptor in HEADLINE, full, Size(2) + Job("no_vectors", "all_vectors"):
        assert evaluate(repr(descriptor)) == descriptor
        assert pickle.loads(pickle.dumps(descriptor)) == copy.deepcopy(descriptor) == descriptor
    with pytest.raises(AttributeError, match="immutable"):
        HEADLINE.m_size = 3
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        Size(3).m = 4


def test_a_stored_pickle_opens():
    stored = (
        b"csoldx._descriptor\n_unpickle\n(((VSize\n(I32\nI32\nI1\ntt(VPrecision\n(Vf64\ntt"
        b"(VFunction\n(Vpotrf\ntt(VBlock\n(tt(VBlockDim\n(I128\nI1\nI1\nttttR."
    )
    assert pickle.loads(stored) == HEADLINE


OPERATORS = [
    kind
    for kind in map(vars(soldx).get, soldx.__all__)
    if isinstance(kind, type) and issubclass(kind, soldx.Operator) and kind is not soldx.Operator
]


@pytest.mark.parametrize("kind", OPERATORS)
def test_each_operator_has_an_example_that_runs(kind):
    names = vars(soldx) | {"np": np}
    example = doctest.DocTestParser().get_doctest(kind.__doc__, names, kind.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried > 0 and failed == 0


def test_every_word_that_an_editor_offers_is_accepted_in_any_case():
    offered = set()
    for kind in OPERATORS:
        for hint in typing.get_type_hints(kind.__init__).values():
            if str in (choices := typing.get_args(hint) or (hint,)):
                (literal,) = (c for c in choices if typing.get_origin(c) is typing.Literal)
                offered |= {(kind, word) for word in typing.get_args(literal)}
    assert {(Function, "gemm"), (Job, "some_vectors"), (Precision, "f64")} <= offered
    for kind, word in offered:
        assert repr(kind(word.upper())) == f"{kind.__name__}({word!r})"


def test_adding_something_else():
    with pytest.raises(TypeError, match=r"write Block\(...\)"):
        POTRF + Block
    with pytest.raises(TypeError, match="unsupported operand"):
        Size(3) + "potrf"


def test_defaults():
    d = Size(5, 3) + Function("trsm")
    assert (d.dtype, d.type, d.sm, d.m_size, d.n_size, d.k_size) == (
        np.float32,
        "real",
        900,
        5,
        3,
        1,
    )
    assert (d.fill_mode, d.side, d.diag, d.transpose) == (
        "lower",
        "left",
        "non_unit",
        "non_transposed",
    )
    assert (d.job, d.a_arrangement, d.lda, d.ldb, d.ldc) == ("no_vectors", "col_major", 5, 5, 0)
    assert d.is_complete and not d.is_complete_execution and d.is_supported()
    assert not (Size(5) + Block()).is_complete


def test_traits():
    d = (
        Size(6, 6, 4)
        + Function("posv")
        + Type("complex")
        + Precision("f64")
        + FillMode("upper")
        + Arrangement("col_major", "row_major")
        + LeadingDimension(7, 5)
        + Block(BlockDim(8, 4, 2), BatchesPerBlock(3))
    )
    assert (d.a_data_type, d.b_precision, d.status_type) == (np.complex128, np.float64, np.int32)
    assert d.a_cuda_data_type == "cuDoubleComplex"
    assert (d.lda, d.ldb, d.default_lda, d.default_ldb, d.a_size, d.b_size) == (7, 5, 6, 4, 42, 30)
    assert (d.block_dim, d.max_threads_per_block, d.batches_per_block) == ((8, 4, 2), 64, 3)
    assert d.shared_memory_size == d.get_shared_memory_size() == 3 * (42 + 30) * 16
    assert d.get_shared_memory_size(9) == 3 * (54 + 30) * 16
    assert d.get_shared_memory_size(6, 4) == 3 * (36 + 24) * 16
    assert d.is_block_execution and not d.is_thread_execution and d.workspace_size == 0
    with pytest.raises(DescriptorError, match="lda is 5"):
        d.get_shared_memory_size(5)


@pytest.mark.parametrize("n", [1, 4, 17, 64, 160])
def test_suggestions_can_be_followed(n):
    block = Size(n) + Precision("f64") + Function("potrf") + Block()
    assert block.block_dim == block.suggested_block_dim and block.batches_per_block == 1
    batched = block + BatchesPerBlock(block.suggested_batches_per_block)
    followed = batched + BlockDim(*batched.suggested_block_dim)
    assert followed.is_supported() and followed.plan == batched.plan


def test_cluster_traits():
    d = Size(288) + Precision("f64") + Function("potrf") + Cluster(BlocksPerCluster(4))
    assert d.blocks_per_cluster == 4 and d.tile_size == d.suggested_tile_size
    assert (d + TileSize(96)).tile_size == 96 and (d + TileSize(96)).is_supported()
    assert (POTRF + Cluster()).blocks_per_cluster == 2
    assert (POTRF + Cluster(BlocksPerCluster(1))).tile_size == 32
    assert not d.is_supported(800)


@pytest.mark.parametrize(
    ("descriptor", "trait", "message"),
    [
        (POTRF, "block_dim", "needs an execution operator"),
        (POTRF + Thread(), "shared_memory_size", r"does not apply under Thread\(\)"),
        (HEADLINE, "tile_size", r"does not apply under Block\(\)"),
        (Size(3) + Block(), "block_dim", "needs Function"),
        (POTRF + BlockDim(64), "plan", r"needs Block\(\) or Cluster\(\)"),
    ],
)
def test_missing_traits(descriptor, trait, message):
    assert not hasattr(descriptor, trait)
    with pytest.raises(DescriptorError, match=message):
        getattr(descriptor, trait)


@pytest.mark.parametrize(
    ("operators", "advice"),
    [
        ((Size(200), Block()), r"320000 bytes.*232448.*Size\(170, 170, 1\) would fit"),
        ((Size(160), Block(), SM(800)), r"204800 bytes.*166912.*Size\(144, 144, 1\)"),
        ((Size(32), Block(BatchesPerBlock(40))), r"BatchesPerBlock\(28\) would fit"),
        ((Size(32), Block(), LeadingDimension(1000)), "without LeadingDimension"),
        ((Size(400), Cluster()), r"BlocksPerCluster\(\d\) \+ TileSize\(\d+\) would fit"),
    ],
)
def test_too_much_shared_memory_is_known_on_use(operators, advice):
    d = sum(operators, Precision("f64") + Function("potrf"))
    assert d.shared_memory_size > 160_000 and d.block_dim and not d.is_supported()
    with pytest.raises(DescriptorError, match=advice):
        d.source("S")
    with pytest.raises(DescriptorError, match=advice):
        d(np.eye(d.m_size), backend="cpu")


def test_support_by_architecture():
    d = Size(160) + Precision("f64") + Function("potrf")
    assert (d + Block()).is_supported(90) and not (d + Block()).is_supported(sm=800)
    assert (d + Thread()).is_supported(750) and d.is_supported(750)


def test_traits_need_neither_cupy_nor_jinja():
    script = (
        "import sys; from soldx import *; "
        "d = Size(32) + Function('potrf') + Block(); d.suggested_block_dim; print(d.plan); "
        "assert not {'cupy', 'cupy_backends', 'jinja2'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert b"schedule" in printed.stdout
