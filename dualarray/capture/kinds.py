"""Sorts the objects that a function can reach by how they can be guarded. What is not listed cannot be."""

import builtins
import datetime
import decimal
import fractions
import operator
import re
import sys
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dualarray.capture.libraries import is_foundation, library_of

#: Immutable objects that lead to no others.
VALUES = frozenset(
    {
        *(
            types.NoneType,
            types.EllipsisType,
            types.NotImplementedType,
            bool,
            int,
            float,
            complex,
            str,
            bytes,
        ),
        *(range, decimal.Decimal, fractions.Fraction, re.Pattern),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
        *np.sctypeDict.values(),
    }
) - {np.void, np.object_}

#: Compiled classes whose instances have no state but their items and attributes.
TRANSPARENT_BASES = (object, tuple, list, deque, dict, defaultdict, OrderedDict, types.SimpleNamespace)

#: Compiled callables that give, or call, an object which cannot be reached.
STATEFUL_CALLABLES = (weakref.ref, weakref.CallableProxyType, types.MethodWrapperType, operator.methodcaller)

#: Beside the foundations, the packages whose code is trusted to read and write nothing but its arguments.
_TRUSTED = frozenset(
    {
        "array_api_compat",
        "llvmlite",
        "optree",
        "packaging",
        "pandas",
        "threadpoolctl",
        "typing_extensions",
        "xarray",
    }
)

#: The standard modules whose functions depend on their arguments alone, or only print.
_PURE_MODULES = frozenset(
    """__future__ abc bisect builtins cmath collections contextlib copy copyreg dataclasses datetime decimal enum
    fractions functools heapq itertools json logging math numbers operator pickle pprint re reprlib statistics string
    struct textwrap types typing unicodedata warnings""".split()  # noqa: SIM905
)
_ALSO_PURE = frozenset({("sys", "getrecursionlimit"), ("sys", "getsizeof"), ("sys", "intern")})
#: The exceptions among the functions and classes of those modules and of the trusted packages.
_IMPURE = {
    "builtins": {"__import__", "breakpoint", "globals", "id", "input"},
    "decimal": {"getcontext", "setcontext"},
    "numpy": {"fromfile", "memmap", "set_printoptions", "seterrcall"},
    "warnings": {"warn", "warn_explicit"},
}
#: Attributes of the trusted classes that reach a clock, a file, or state that no guard covers.
IMPURE_ATTRIBUTES = frozenset({"__subclasses__", "tofile"})
CLOCK_WORDS = frozenset({"now", "today", "utcnow"})

#: Modules of the trusted packages that open files, and the function that gives a generator a new seed.
_FILE_MODULES = (
    "numpy.lib._npyio",
    "numpy.lib._datasource",
    "pandas.io.common",
    "scipy.datasets",
    "scipy.io",
    "xarray.backends",
)
_ENTROPY = ("random", "SystemRandom.getrandbits")
#: The functions of SciPy and pandas that make a ``RandomState``, and only ever from a seed.
SEEDING_FUNCTIONS = frozenset({"check_random_state", "random_state"})

#: What reads or writes attributes that no instruction names.
_REFLECTIVE = {
    "builtins": {"delattr", "dir", "eval", "exec", "getattr", "hasattr", "locals", "setattr", "vars"},
    "dataclasses": {"asdict", "astuple", "replace"},
    "operator": {"attrgetter", "methodcaller"},
}
REFLECTIVE_ATTRIBUTES = frozenset(
    {"__delattr__", "__dict__", "__getattribute__", "__getstate__", "__reduce_ex__", "__setattr__"}
)
_THREADING = ("concurrent", "multiprocessing", "threading")
_COPYING_MODULES = frozenset({"copy", "pickle"})


def package_of(module: object) -> str:
    """The top-level package of a module's name. ``_operator`` counts as ``operator``."""
    return str(module).partition(".")[0].lstrip("_") if module != "__future__" else "__future__"


def is_trusted(namespace: dict[str, Any]) -> bool:
    """Whether the code of a module is run without being watched."""
    if "_tuple_new" in namespace:  # where a named tuple's constructor is made
        return True
    package = library_of(namespace)
    return package is not None and (is_foundation(package) or package in _TRUSTED)


def module_of(definition: Any) -> str:
    """The name of the module that defines a class or a callable."""
    if type(definition) is types.FunctionType:  # functools.wraps copies __module__
        return str(definition.__globals__.get("__name__"))
    if str(type(definition).__module__).startswith("dualarray."):  # a wrapper, which copies it too
        return type(definition).__module__
    owner = getattr(definition, "__objclass__", definition)
    return str(getattr(owner, "__module__", None) or type(owner).__module__)


def is_trusted_definition(definition: Any) -> bool:
    if type(definition) is types.FunctionType:
        return is_trusted(definition.__globals__)
    name = module_of(definition)
    if name == "builtins":  # where extension modules that name no module put their classes too
        owner = getattr(definition, "__objclass__", definition)
        label = getattr(owner, "__name__", "")
        return getattr(builtins, label, None) is owner or any(owner is each for each in vars(types).values())
    module = sys.modules.get(name) or sys.modules.get(name.partition(".")[0])
    return module is not None and is_trusted(vars(module))


def is_pure(definition: Any) -> bool:
    """Whether a trusted class or callable has no effect, and no input but its arguments."""
    module = module_of(definition)
    package = package_of(module)
    if getattr(definition, "__name__", "") in _IMPURE.get(package, ()):
        return False
    if module == "random" and type(definition) is types.FunctionType:  # a method, whose generator is compared
        return True
    if (package, getattr(definition, "__name__", "")) in _ALSO_PURE:
        return True
    return package in _PURE_MODULES or module.partition(".")[0] not in sys.stdlib_module_names


def impure_names(module: str) -> Collection[str]:
    return _IMPURE.get(package_of(module), ())


def is_reflective(definition: Any) -> bool:
    names = _REFLECTIVE.get(package_of(module_of(definition)), ())
    return getattr(definition, "__name__", type(definition).__name__) in names or is_copying(definition)


def is_copying(definition: Any) -> bool:
    return package_of(module_of(definition)) in _COPYING_MODULES


def may_reach_outside(module: str) -> bool:
    """Whether `outside_effect` can be true of any function of this trusted module."""
    return module.startswith(_FILE_MODULES) or module == _ENTROPY[0]


def outside_effect(module: str, function: str) -> str | None:
    """What a function of a trusted module does that cannot be guarded, if anything."""
    if (module, function) == _ENTROPY:
        return "it makes a random generator without a seed"
    return "it reads or writes a file" if module.startswith(_FILE_MODULES) else None


def is_output(obj: Any) -> bool:
    """Whether it is a means of printing or logging, which a replay skips."""
    if obj is print or obj is sys.stdout or obj is sys.stderr:
        return True
    logging: Any = sys.modules.get("logging")
    if logging is not None and issubclass(type(obj), (logging.Logger, logging.LoggerAdapter)):
        return True
    return type(obj) is types.FunctionType and package_of(module_of(obj)) in ("logging", "pprint")


def has_compiled_state(kind: type) -> bool:
    """Whether an instance holds more than items, a ``__dict__`` and slots."""
    return any(is_compiled(base) and base not in TRANSPARENT_BASES for base in kind.__mro__)


def is_compiled(kind: type) -> bool:
    if kind.__module__ == "typing":  # Generic, which has no state
        return False
    immutable_type = 1 << 8
    return (
        bool(kind.__flags__ & immutable_type) or type(vars(kind).get("__new__")) is types.BuiltinFunctionType
    )


def is_value(obj: Any) -> bool:
    kind = type(obj)
    if kind is slice:
        return all(type(part) in VALUES for part in (obj.start, obj.stop, obj.step))
    return kind in VALUES or issubclass(kind, np.dtype)


def are_alike(a: Any, b: Any) -> bool:
    """Whether no code could tell two values apart, as it could ``1`` and ``True``, or zeros of either sign."""
    kind = type(a)
    if kind is not type(b):
        return False
    if kind is int or kind is str or kind is bytes or kind is bytearray:
        return bool(a == b)
    if issubclass(kind, tuple):
        return have_items(a, b)
    if issubclass(kind, np.generic):
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    return a is b or (is_value(a) and repr(a) == repr(b))


def have_items(items: Collection[Any], expected: Sequence[Any]) -> bool:
    """Whether a collection has these objects, or values like them, in this order."""
    return len(items) == len(expected) and (
        all(map(operator.is_, items, expected)) or all(map(are_alike, items, expected))
    )


def describe(obj: Any) -> str:
    """An object's name in a message."""
    if package_of(module_of(obj) if callable(obj) else type(obj).__module__) in _THREADING:
        return "other threads or processes"
    if callable(obj) and isinstance(name := getattr(obj, "__qualname__", None), str):
        return f"{package_of(module_of(obj))}.{name}".removeprefix("builtins.")
    return f"an object of class {type(obj).__name__}"


def has_trusted_methods(kind: type) -> bool:
    """Whether code that is not watched may read any attribute of an instance."""
    return any(
        base not in TRANSPARENT_BASES
        and is_trusted_definition(base)
        and base.__module__
        not in ("abc", "builtins", "collections.abc", "contextlib", "enum", "numbers", "typing")
        for base in kind.__mro__
    )
