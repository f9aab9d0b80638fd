"""`soldx list` and `soldx show`."""

import textwrap
from argparse import Namespace

from .._descriptor.summary import Rows, sections
from .._errors import BackendError
from .._operators import Function
from .._options import OPTIONS
from .._routines import FAMILIES, ROUTINES, title
from .._routines.record import Routine
from .output import print_rows
from .parse import read


def _options(routine: Routine) -> Rows:
    """Each operator with its values, the default first."""
    found: dict[str, list[str]] = {}
    for field, values in routine.options.items():
        ordered = sorted(values, key=lambda value: value != routine.defaults.get(field))
        kind = OPTIONS[field].operator.__name__
        found.setdefault(kind, []).append("|".join(map(str, ordered)) or field)
    return [(operator, ", ".join(arguments)) for operator, arguments in found.items()]


def _brief(routine: Routine) -> str:
    operators = [name for name, _ in _options(routine)] + ["Cluster"] * bool(routine.cluster)
    only = f"{routine.types[0]} only" * (len(routine.types) == 1)
    return "; ".join(filter(None, [", ".join(operators), only]))


def list_routines(options: Namespace) -> None:
    """List the routines and their options."""
    for routine in [ROUTINES[Function(name).value] for name in options.routines]:
        print_rows([(routine.name, routine.summary)], indent="")
        print_rows(
            [
                ("Size", routine.sizes),
                ("Type", "|".join(routine.types)),
                *_options(routine),
                ("execution", "Thread|Block" + "|Cluster" * bool(routine.cluster)),
                *((operand.name, operand.doc) for operand in routine.operands),
                *((f"{value.name}=", value.doc) for value in routine.values),
            ]
        )
    if not options.routines:
        for family in FAMILIES.values():
            print(title(family))
            print_rows([(routine.name, _brief(routine)) for routine in family.ROUTINES])
        print("\nFor sizes, operands and the options' values: soldx list ROUTINE")


def show(options: Namespace) -> None:
    """Show a descriptor's traits, plan, shared memory, launches and resources."""
    for number, (_, descriptor) in enumerate(read(options.descriptors)):
        print("\n" * bool(number) + repr(descriptor))
        for heading, rows in sections(descriptor).items():
            print(f"\n{heading}")
            print_rows(rows)
        if descriptor.is_supported():
            print("\nLaunches for a large batch")
            print(textwrap.indent(repr(descriptor._launches()), "  "))
            print("\nResources of the batched kernel", flush=True)
            try:
                print_rows([(k, str(v)) for k, v in descriptor.resources()._asdict().items()])
            except BackendError as error:
                print_rows([("unknown", str(error))])
