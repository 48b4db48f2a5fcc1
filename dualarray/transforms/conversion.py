"""The edge of a transform: arguments come in as DualArrays, and results leave as what the arguments were."""

import enum
import functools
from collections.abc import Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from dualarray.array.base import ARRAY, SCALAR, WEAK
from dualarray.array.borrowing import Borrower
from dualarray.array.conversions import is_being_recorded
from dualarray.array.dualarray import DualArray
from dualarray.array.foreign import Boxed, as_ndarray, is_cupy_array, is_subclassed, snapshot
from dualarray.array.hooks import hooks
from dualarray.array.operands import NUMBERS, device_among, to_value
from dualarray.array.storage import Storage, recordings
from dualarray.autodiff.batching import require_running
from dualarray.autodiff.levels import innermost
from dualarray.backends.cpu import pool
from dualarray.core.devices import CPU, Device, as_device
from dualarray.core.errors import DeviceError
from dualarray.core.settings import MIN_FUSED_ELEMENTS, default_device, enter_device
from dualarray.core.values import Data, Value, evaluate, host_array, is_active, live_value, primal_data
from dualarray.ir.dtypes import CANONICAL, FLOAT64, is_supported
from dualarray.ops.broadcast import astype
from dualarray.ops.transfer import to_device
from dualarray.transforms import trees
from dualarray.transforms.trees import Structure, Tree


class Style(enum.IntEnum):
    """What the caller's arrays are. A result of several arguments takes the highest of their styles."""

    NUMBER = 0
    NUMPY_SCALAR = 1
    NUMPY = 2
    CUPY = 3
    DUAL = 4


class Form(NamedTuple):
    """How to hand back a result. `kind` is what it is without axes; `device` is None to leave it be."""

    style: Style
    kind: int = SCALAR
    device: Device | None = None


# Every call of a transform needs several of these, and they are slow to make or to look up in their class.
_form = functools.cache(Form)
_NUMBER, _, _NUMPY, _CUPY, _DUAL = Style
_NDARRAY = Form(_NUMPY, ARRAY)
_ON_CPU = {kind: Form(_DUAL, kind, CPU) for kind in (ARRAY, SCALAR, WEAK)}
_HOMELESS = frozenset({np.ndarray, np.float64, *NUMBERS})


def form_of(leaf: Any) -> Form | None:
    """How to hand back a result like this leaf. None for anything but a number or an array of numbers."""
    if isinstance(leaf, DualArray):
        device = leaf._storage.value.device
        return _ON_CPU[leaf._kind] if device is CPU else Form(_DUAL, leaf._kind, device)
    if isinstance(leaf, np.ndarray):
        return _NDARRAY if is_supported(leaf.dtype) else None
    if isinstance(leaf, np.generic):
        return Form(Style.NUMPY_SCALAR) if leaf.dtype in CANONICAL else None
    if isinstance(leaf, NUMBERS):
        return _form(_NUMBER, WEAK)
    if hooks.is_foreign_vector(leaf):
        return form_of(np.asarray(hooks.unwrap(leaf)))
    return Form(Style.CUPY, ARRAY, device_among((leaf,))) if is_cupy_array(leaf) else None


def _kind_of(leaf: Any) -> str:
    """NumPy's letter for the kind of number in a leaf, or "" if it holds none."""
    if isinstance(leaf, NUMBERS):
        return np.dtype(next(kind for kind in NUMBERS if isinstance(leaf, kind))).kind
    leaf = hooks.unwrap(leaf)
    is_array = isinstance(leaf, (np.ndarray, np.generic)) or form_of(leaf)
    return str(leaf.dtype.kind) if is_array else ""


def differentiable_leaves(leaves: Sequence[Any]) -> dict[int, Any]:
    """By position, the leaves of one argument that get a derivative: its floats, or failing those, its integers.

    The integers are promoted. Where there are no numbers, all leaves are chosen, for `Boundary.variable` to refuse.
    """
    if len(leaves) == 1 and (type(leaves[0]) is float or getattr(leaves[0], "dtype", None) is FLOAT64):
        return {0: leaves[0]}
    kinds = list(map(_kind_of, leaves))
    if floats := {place: leaves[place] for place, kind in enumerate(kinds) if kind in ("f", "c", "O")}:
        return floats
    integers = {place: leaves[place] for place, kind in enumerate(kinds) if kind in ("i", "u")}
    promoted = {
        place: float(x) if isinstance(x, int) else hooks.unwrap(x).astype(float)
        for place, x in integers.items()
    }
    return promoted or dict(enumerate(leaves))


def as_argument(value: Value, form: Form, leaf: Any) -> DualArray:
    """What the function receives in place of `leaf`."""
    array = DualArray._of(value, form.kind)
    if type(leaf) is np.ndarray or type(leaf) is DualArray:
        return array
    return hooks.imitate(array, type(leaf), leaf)


def common_form(forms: Sequence[Form]) -> Form:
    return _form(forms[0].style if len(forms) == 1 else max([form.style for form in forms], default=_NUMPY))


class Boundary:
    """One call of a transform, as a context in which its device is the default.

    Args:
        borrow: read large ndarrays in place. Only a transform that has no use for them after it returns may.
    """

    def __init__(self, name: str, function: Any, leaves: Sequence[Any], device: Any, borrow: bool) -> None:
        self.name = name
        self._moves = device is not None
        self.device = as_device(device) if self._moves else self._home(leaves)
        self._reader = function if borrow and self.device is CPU and innermost() is None else None
        self._borrower: Borrower | None = None

    def _home(self, leaves: Sequence[Any]) -> Device:
        devices = []
        for leaf in leaves:
            found = None if type(leaf) in _HOMELESS else device_among((leaf,))
            if found is not None and found not in devices:
                devices.append(found)
        if len(devices) > 1:
            raise DeviceError(
                f"{self.name}: the arguments are on different devices, {sorted(map(str, devices))}; "
                "move them with .to_device, or choose one with device="
            )
        if devices:
            return devices.pop()
        return CPU if innermost() is None else default_device()  # as operands do, inside another transform

    def __enter__(self) -> Self:
        self._restore = enter_device(self.device)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._restore()
        if self._borrower:
            self._borrower.end(error)
        if isinstance(error, MemoryError):
            pool.note_shortage()

    def value(self, leaf: Any) -> Value:
        """A number or array of the caller's, as a value on the transform's device."""
        if isinstance(leaf, DualArray) or is_cupy_array(leaf):
            value = to_value(self.name, leaf)
            return to_device(
                require_running(self.name, live_value(value)) if value.height else value, self.device
            )
        array = as_ndarray(self.name, leaf)
        if not array.shape:  # not a constant, which kernels would be specialised on
            return Data(
                array[()] if self.device is CPU else self.device.backend.from_host(array), self.device
            )
        if self._reader is None or array.size < MIN_FUSED_ELEMENTS:
            return snapshot(array, self.device)
        self._borrower = self._borrower or Borrower(self._reader)
        return self._borrower.borrow(array) or snapshot(array, self.device)

    def variable(self, leaf: Any, root: str, structure: Structure, index: int) -> tuple[Value, Form]:
        """An argument to differentiate."""
        form = form_of(leaf)
        if form is _NDARRAY:
            leaf = leaf._array if isinstance(leaf, Boxed) else np.asarray(leaf)
        dtype = form and (leaf.dtype if form.style is not _NUMBER else np.result_type(type(leaf)))
        if form is None or dtype is None or dtype.kind not in "fc":
            received = (
                f"an array of {leaf.dtype}" if hasattr(leaf, "dtype") else f"of type {type(leaf).__name__}"
            )
            raise TypeError(
                f"{self.name}: {trees.path(root, structure, index)} is {received}, and only numbers "
                "have derivatives. Convert it (float(x), x.astype(float)), or pass it as an argument "
                "that is not differentiated."
            )
        return self.value(leaf), form

    def constant(self, tree: Tree, leaves: Sequence[Any], structure: Structure) -> Tree:
        """An argument that is not differentiated. Its arrays are wrapped, so that they can be written to."""
        if structure is None and type(tree) in NUMBERS:
            return tree
        if structure is None and (type(tree) is np.ndarray or type(tree) is DualArray):
            form = form_of(tree)
            return DualArray._of(self.value(tree), form.kind) if form else tree
        forms = [
            None if hooks.is_foreign_vector(leaf) or is_subclassed(leaf) else form_of(leaf) for leaf in leaves
        ]
        if not any(form and form.style >= Style.NUMPY for form in forms):
            return tree
        wrapped = [
            as_argument(self.value(leaf), form, leaf) if form and form.style >= Style.NUMPY else leaf
            for leaf, form in zip(leaves, forms)
        ]
        return trees.unflatten(structure, wrapped)

    def results(
        self, returned: Tree, remedy: str = "Return other things with has_aux=True."
    ) -> tuple[list[Value], Structure]:
        """What the function returned. Reading a view is an operation, so the level must still be open."""
        if type(returned) is DualArray:
            return [require_running(self.name, returned._read())], None
        leaves, structure = trees.flatten(returned)
        for index, leaf in enumerate(leaves):
            if form_of(leaf) is None:
                raise TypeError(
                    f"{self.name}: {trees.path('the result', structure, index)} must be a number or an array, "
                    f"received {type(leaf).__name__}. {remedy}"
                )
        values = [to_value(self.name, leaf, self.device) for leaf in leaves]
        return [require_running(self.name, value) for value in values], structure

    def matching(self, leaf: Any, model: Any, what: str) -> Value:
        """A tangent or cotangent of `model`, which has a shape and a dtype."""
        if form_of(leaf) is None:
            raise TypeError(
                f"{self.name}: {what} must be a number or an array, received {type(leaf).__name__}"
            )
        value = self.value(leaf)
        if value.shape != model.shape:
            raise ValueError(
                f"{self.name}: {what} must have shape {model.shape}, received shape {value.shape}"
            )
        if value.dtype.kind == "c" and model.dtype.kind != "c":
            raise TypeError(f"{self.name}: {what} must be real, as {model.dtype} is, received {value.dtype}")
        return astype(value, model.dtype)


class Results:
    """Collects what a transform returns, so that it is all evaluated together and handed over without copies."""

    def __init__(self) -> None:
        self._trees: list[tuple[Structure, list[Any], Sequence[Form | None]]] = []

    def add(self, structure: Structure, values: Sequence[Value], forms: Sequence[Form] | Form) -> None:
        each = [forms] * len(values) if isinstance(forms, Form) else forms
        items = [Storage(live_value(value) if value.height else value) for value in values]
        self._trees.append((structure, items, each))

    def add_aux(self, tree: Tree, form: Form) -> None:
        """Add any object as a result. Call it after the level has closed: its DualArrays leave as constants."""
        leaves, structure = ([], None) if tree is None else trees.flatten(tree)
        forms = [Form(form.style, leaf._kind) if isinstance(leaf, DualArray) else None for leaf in leaves]
        if not any(forms):
            leaves, structure, forms = [tree], None, [None]
        items = [Storage(live_value(leaf._read())) if each else leaf for leaf, each in zip(leaves, forms)]
        self._trees.append((structure, items, forms))

    def finish(self, name: str, share: bool = True) -> list[Tree]:
        # Inside another transform, DualArrays stay deferred and fuse with what follows.
        lazy = innermost() is not None
        waiting = [
            item.value
            for _, items, forms in self._trees
            for item, form in zip(items, forms)
            if form
            and (item.value.height or item.value.expression is not None)
            and not (lazy and (form.style is _DUAL or is_active(item.value)))
        ]
        if waiting:
            evaluate(waiting, f"the results of {name}", share)
            del waiting  # or the values would have to be copied
        finished = []
        for structure, items, forms in self._trees:
            finished.append(trees.unflatten(structure, list(map(_hand_over, items, forms))))
        return finished


def _hand_over(storage: Any, form: Form | None) -> Any:
    if form is None:
        return storage
    if (
        form.device and form.device is not storage.value.device
    ):  # only now, so that all are evaluated together
        storage = Storage(to_device(storage.value, form.device))
    shape, device, reason = storage.value.shape, storage.value.device, "a result"
    # An outer transform needs the derivative, and jit the way that the value was computed.
    if form.style is _DUAL or is_active(storage.value) or (recordings and is_being_recorded(storage.value)):
        return DualArray._of(storage.value, form.kind)
    if not shape and form.style is not _CUPY and form.kind != ARRAY:
        scalar = host_array(primal_data(storage.value), reason)[()]
        return scalar.item() if form.style is _NUMBER else scalar
    buffer = storage.take_buffer(reason)
    return buffer if form.style is _CUPY else device.backend.to_host(buffer)


def pair(name: str, demand: str, returned: Any) -> tuple[Tree, Tree]:
    if not isinstance(returned, (tuple, list)) or len(returned) != 2:
        raise TypeError(f"{name}: {demand}, received {type(returned).__name__}")
    return returned[0], returned[1]


def split_aux(name: str, returned: Any, has_aux: bool) -> tuple[Any, Any]:
    demand = "with has_aux=True the function must return a pair (result, aux)"
    return pair(name, demand, returned) if has_aux else (returned, None)
