"""The names that a user gives to kernels and structs. One that could not compile is refused."""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long main mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq
"""
# Each has a twin for float, with an f.
_MATHEMATICS = """
    a?(sin|cos|tan)h? (sin|cos|sincos)(pi)? atan2 r?(sqrt|cbrt|hypot) exp(2|10|m1)? log(2|10|1p|b)?
    ilogb pow erfc?(inv)? erfcx [lt]gamma [jy][01n] cyl_bessel_i[01] r?norm([34]d)? normcdf(inv)?
    ceil floor trunc l{0,2}(rint|round) nearbyint f(abs|dim|divide|ma|max|min|mod) remainder remquo
    modf frexp ldexp scalbl?n copysign nextafter nan
"""
_BUILT_INS = r"""
    threadIdx blockIdx blockDim gridDim warpSize dim3 size_t ptrdiff_t clock(_t|64)? std nv
    libraryPropertyType(_t)?
    (make_)?(u?(char|short|int|long|longlong)|float|double)[1-4](_16a|_32a)?
    l{0,2}abs u?(ll)?(min|max) is(finite|inf|nan) signbit all any ballot d(add|mul|sub)
    (float|u?int|u?ll)2double double2(u?int|u?ll) syncthreads_(and|or|count)
    atomic(Add|Sub|Min|Max|Inc|Dec|And|Or|Xor|Exch|CAS)(_block|_system)?
    (tex|surf)([123]D|Cubemap)\w* v?printf puts putchar malloc free mem(cpy|move|set|cmp)
    cuda(Success|\w+_t|(Error|DevAttr|Mem|Graph|Stream|Event|Launch|Func|Limit)([A-Z]\w*)?)
"""
# With those that nvcc's own headers define.
_MACROS = r"""
    NULL assert va_(arg|copy|end|list|start) offsetof linux unix errno std(in|out|err) EOF NAN
    INFINITY HUGE_VALF? M_(E|PI\w*|SQRT\w+|LN\w+) (U?(INT|LONG)|FLT|DBL)_(MIN|MAX|EPSILON)
    (MAJOR|MINOR)_VERSION PATCH_LEVEL NV_(IF|IS|HAS|PROVIDES|ANY|NO|DISPATCH|TARGET)_\w+
    CUDA_[RC]_\w+ CUDART\w+
"""
_OWNERS = {
    "C++": [*_KEYWORDS.split(), r"_[A-Z_]\w*"],
    "CUDA": [*(f"{name}f?" for name in _MATHEMATICS.split()), *f"{_BUILT_INS} {_MACROS}".split()],
    "soldx": ["soldx", "soldx_cpu", r"SOLDX_\w+"],
}


def check_identifier(name: object, role: str) -> None:
    """Names reach generated text, so nothing but a free identifier may pass."""
    if not isinstance(name, str):
        raise TypeError(f"{role} must be a string, not {type(name).__name__}")
    rule = f"{role} must be a C++ identifier that is not reserved, but got {name!r}"
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(rule)
    for owner, patterns in _OWNERS.items():
        if re.fullmatch("|".join(patterns), name):
            raise ValueError(f"{rule}, which belongs to {owner}. Choose another.")


def check_struct_name(name: str, text: str) -> None:
    """C++ lets no member have its struct's name. `text` defines just that struct."""
    members = re.sub(r"//.*", "", text).partition("{")[2]
    removed = 1
    while removed:  # the bodies of functions, and the insides of parentheses
        members, removed = re.subn(r"\{[^{}]*\}|\([^()]*\)", "@", members)
    if re.search(rf"(?<!::)\b{name}( =|@)", members):
        raise ValueError(
            f"the struct's name cannot be {name!r}, since one of its members has that name. "
            "Choose another."
        )
