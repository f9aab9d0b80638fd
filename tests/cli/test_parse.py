"""Descriptors from text."""

import codecs
import random
import re

import pytest

import soldx
from soldx import Block, BlockDim, Descriptor, DescriptorError, Function, Precision, Size
from soldx._cli.parse import OPERATORS, parse, read
from soldx._routines import ROUTINES

from ..support.grid import describe_any, option_axes

pytestmark = pytest.mark.host

POSV = Size(32, 32, 2) + Precision("f64") + Function("posv") + Block(BlockDim(128))


@pytest.mark.parametrize(
    "text",
    [
        repr(POSV),
        'Size(32, k=2) + Precision("f64") + Function("posv") + Block(BlockDim(128))',
        "size(32,32,2)+precision(double)+function(posv)+block+blockdim(128)",
        "SIZE ( M = 32 , N = None, K = 2 , )+ PRECISION(`F64`)+"
        "FUNCTION(' POSV ')+BLOCK(BLOCK_DIM(128))",
        "soldx.Size(32, k=2)\t+ soldx.Precision(np.float64)\n"
        "+ Function(posv) + Block(block dim(1_28))",
        "Size(32,\u00a0k=2) + Precision(\u201cf64\u201d) + "
        "Function(\u2018posv\u2019) + Block() + Block Dim(128);",
        "Size\uff08\uff13\uff12\uff0ck=2\uff09\uff0bPrecision(f64)+Function(posv)\u200b+Block(BlockDim(128))",
        '\'Descriptor(Size(32, k=2), Precision(""f64""), Function(posv), Block(BlockDim(128)))\'',
    ],
    ids=range(8),
)
def test_case_spacing_and_quotes_make_no_difference(text):
    assert parse(text) == (None, POSV)


def test_every_operator_is_known_and_every_repr_reads_back():
    public = {name for name in soldx.__all__ if name.lower() in OPERATORS}
    kinds = [getattr(soldx, name) for name in soldx.__all__]
    operators = [k for k in kinds if isinstance(k, type) and issubclass(k, soldx.Operator)]
    assert len(public) == len(OPERATORS) == len(operators) - 1
    solvers = [Descriptor(), Descriptor(Size(3)), *map(describe_any, ROUTINES)]
    solvers += [
        Descriptor(option) for name in ROUTINES for axis in option_axes(name) for option in axis
    ]
    for solver in set(solvers):
        assert parse(repr(solver)).descriptor == parse(repr(solver).upper()).descriptor == solver


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "expected an operator at the start, but found the end"),
        ("Size(32) +", "expected an operator after 'Size(32)+'"),
        (
            "Size(32) Function(potrf)",
            "expected '+' or the end after 'Size(32)', but found 'Function'",
        ),
        ("Size(32", "expected ',' or ')'"),
        ("Size(3.5)", "but found '.'"),
        ("Size(-3)", "but found '-'"),
        ("Size(1,024)", "but found '024'"),
        ("Size(8\u00b2)", "but found '8\u00b2'"),
        ("Size(2+2)", "but found '+'"),
        (f"Size({'9' * 5000})", "a whole number"),
        ("Size", "expected '('"),
        ("Szie(3)", "'Szie' is not an operator. Did you mean Size?"),
        ("Function(portf)", "Did you mean 'potrf'?"),
        ("Size(1, 2, 3, 4)", "Size(m, n, k): too many"),
        ("Size(3, rows=2)", "unexpected keyword argument 'rows'"),
        ("Size(k=2, 3)", "must come last"),
        ("Size(3, k=2, K=3)", "only once"),
        ("Size(3) + Size(4)", "given twice"),
        ("Block(128)", "cannot hold 128"),
        ("Block(" * 5000, "nested too deeply"),
        ("(" * 5000, "nested too deeply"),
        ("(Size(3), Function(potrf))", "expected ')'"),
        ("(Size(3)", "expected '+' or ')'"),
        ("Size(\udc963)", "not UTF-8"),
        ("print('hello')", "'print' is not an operator"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_their_cause(text, message):
    with pytest.raises(DescriptorError, match=re.escape(message)):
        parse(text)


def test_mistyped_text_gives_a_descriptor_or_a_descriptor_error():
    rng, tokens = random.Random(0), re.findall(r"\w+|.", repr(POSV) + "= None Descriptor(0)")
    outcomes = set()
    for _ in range(2000):
        typed = re.findall(r"\w+|.", repr(POSV))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(typed))
            typed[at : at + rng.randint(0, 2)] = rng.choices(tokens, k=rng.randint(0, 2))
        try:
            outcomes.add(type(parse("".join(typed)).descriptor))
        except DescriptorError as error:
            outcomes.add(type(error))
    assert outcomes == {Descriptor, DescriptorError}


LIST = """# caf\u00e9's solvers

Small = Size(2) + Function(\u201cpotrf\u201d)  # a comment
Size(32, 32,
     2) +
Precision(f64)
  + Function(posv) + Block(BlockDim(128)),
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "cp1252"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "solvers (1).txt").write_bytes(
        codecs.encode(LIST.replace("\n", newline), encoding)
    )
    assert read([str(path)]) == [("Small", Size(2) + Function("potrf")), (None, POSV)]


FORMATTED = [
    """posv = (  # the solver :)
    soldx.Size(
        32,
        k=2,  # (for now
    )

    # precision
    + soldx.Precision("f64")
    + (Function("posv") + Block(
        BlockDim(128),
    ))
)""",
    "posv = (\n  Size(32, k=2) + Precision(f64) +\n  Function(posv) + Block(BlockDim(128)),\n)",
    "posv = \\\n  Size(32, k=2) \\\n  + Precision(f64) + \\\nFunction(posv) + Block(BlockDim(128))",
    "posv =\n  ((Size(32, k=2) + Precision(f64) + Function(posv) + Block(BlockDim(128))))",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", FORMATTED, ids=range(len(FORMATTED)))
def test_a_descriptor_reads_as_formatters_write_it(tmp_path, text, newline):
    text = text.replace("\n", newline)
    (path := tmp_path / "solvers.txt").write_bytes(f"{text}{newline}{text}".encode())
    assert read([str(path), text]) == [("posv", POSV)] * 3


@pytest.mark.parametrize(
    "content, message",
    [
        (f"{LIST}\nSize(0) + Function(potrf)", "list.txt:9: Size: m: 0 is out of range"),
        ("\nSize(3)", "list.txt:2: a descriptor needs Function"),
        ("# nothing", "holds no descriptor"),
        (None, "neither a file nor a descriptor"),
    ],
    ids=range(4),
)
def test_errors_in_a_file_name_the_line(tmp_path, content, message):
    if content:
        (tmp_path / "list.txt").write_text(content, encoding="utf-8")
    with pytest.raises(DescriptorError, match=message):
        read([str(tmp_path / "list.txt")])


PASTED = """
// cuSolverDx's spelling # which has /* comments
using Solver = decltype(cusolverdx::Size<32, 32, /* sides */ 2u>() + Precision<double>()
                        + Type<type::real>() + Function<::cusolverdx::function::posv>() /* and
                        over lines */ + Block() + BlockDim<128>{});
using Other =
    decltype(Size<4>() + Precision<float, float, float>() + Function<trsm>() + SM<800>() +
             TransposeMode<conj_trans>() + Arrangement<row_major, arrangement::col_major>() +
             Diag<diag::unit>() + Thread{});
"""


def test_operators_may_be_pasted_from_cpp(tmp_path):
    (file := tmp_path / "solvers.h").write_text(PASTED)
    other = Size(4) + Precision("f32") + Function("trsm") + soldx.SM(800) + soldx.Thread()
    other += soldx.TransposeMode("conj_transposed") + soldx.Diag("unit")
    other += soldx.Arrangement("row_major", "col_major")
    assert read([str(file)]) == [("Solver", POSV + soldx.Type("real")), ("Other", other)]
    assert read(["Size<3, 3, 1>{} + Function<potrf>{}"]) == [(None, Size(3) + Function("potrf"))]

    file.write_text(PASTED + "using Third = decltype(Size<n>() + Function<potrf>());")
    with pytest.raises(DescriptorError, match=r"solvers.h:10: Size.*'n'"):
        read([str(file)])
    with pytest.raises(DescriptorError, match="Precision"):
        parse("Precision<float, double>()")
