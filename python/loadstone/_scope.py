import copy
import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeAlias, TypeVar

from loadstone import _dtypes, _errors, _frameworks, _info, _native, _options
from loadstone._checkpoint import Checkpoint
from loadstone._info import Selector, TensorInfo
from loadstone._progress import Callback, Progress, Watcher

_Arguments = ParamSpec("_Arguments")
_Model = TypeVar("_Model")

Shape: TypeAlias = Sequence[int | None] | None
"""`None` as a dimension is any length, and as the whole is any shape."""


class Wanted(NamedTuple):
    """The native module reads these by position."""

    shape: list[int] | None
    dtype: str | None = None
    device: str | None = None
    raw: bool = False


def _lengths(shape: Shape) -> list[int] | None:
    if shape is None:
        return None
    try:
        return [-1 if length is None else operator.index(length) for length in shape]
    except TypeError:
        raise _errors.type_error(
            f"a shape is a sequence of ints and Nones, not {shape!r}"
        ) from None


def _weakly(callback: Callback | None) -> Callback | None:
    """The collector cannot see what native code holds, so a cycle through it would never go."""
    if callback is None:
        return None
    reference = weakref.WeakMethod(callback)

    def report(done: int, total: int) -> None:
        if alive := reference():
            alive(done, total)

    return report


class Scope:
    """A cursor over a checkpoint, through which a model asks for its weights by name and shape.

    >>> root = loadstone.Scope(checkpoint, framework="torch", dtype="float32")
    >>> q = (root / "model" / "layers" / 0 / "self_attn").get("q_proj.weight", (2048, 1024))

    The options are those of `load`; one that is left out is as `open` was given it. All scopes that
    come from one root share the record of what has been used. While an array that they gave lives,
    asking for it again shares its memory, except in MLX, and on a GPU outside `bind`. They are safe
    to share between threads.
    """

    __module__ = "loadstone"

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        framework: str | None = None,
        dtype: Any = None,
        device: Any = None,
        io: str | None = None,
        threads: int | None = None,
        progress: Progress = False,
        stop: threading.Event | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        if not isinstance(checkpoint, Checkpoint):
            raise _errors.type_error(
                f"a scope needs a checkpoint from `loadstone.open`, not {type(checkpoint).__name__}"
            )
        self._framework = _frameworks.named(framework or checkpoint._framework)
        self._watcher = Watcher("Loading", progress, stop)
        options = checkpoint._options.updated(
            dtype=dtype,
            device=device,
            io=io,
            threads=threads,
            progress=_weakly(self._watcher.callback),
            memory_limit=memory_limit,
        )
        self._scope = _native.Scope.over(
            checkpoint._handle, _frameworks.placed(self._framework, options, lasting=True)
        )

    def _over(self, scope: _native.Scope) -> Self:
        other = copy.copy(self)
        other._scope = scope
        return other

    def __truediv__(self, part: str | int) -> Self:
        text = str(operator.index(part)) if hasattr(part, "__index__") else part
        return self._over(self._scope.below(_info.checked_name(text)))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._scope.contains(_info.checked_name(name))

    def __repr__(self) -> str:
        counts = f"{len(self.names()):,} tensors, {len(self.unused()):,} unused"
        return f"<loadstone.Scope {self.prefix!r}: {counts}>"

    @property
    def prefix(self) -> str:
        """`model.layers.0`, or empty at the root."""
        return self._scope.prefix()

    def names(self) -> list[str]:
        """Everything below the prefix, sorted, with the prefix left out."""
        return self._scope.names()

    def info(self, name: str) -> TensorInfo:
        """As the checkpoint has it, with the full name. It marks nothing as used."""
        return TensorInfo(*self._scope.info(_info.checked_name(name)))

    def _get(self, name: str, wanted: Wanted) -> Any:
        with self._watcher:
            array = self._scope.get(_info.checked_name(name), wanted, self._framework.PAIRED_FP4)
        if hasattr(array, "detach"):  # A tensor on a device may be given out under several names.
            array = array.detach()
        return self._framework.adopt(f"{self.prefix}.{name}".removeprefix("."), array)

    def get(self, name: str, shape: Shape = None, *, dtype: Any = None, device: Any = None) -> Any:
        """Loads a tensor and marks it as used. Raises if it is missing or has another shape.

        A `dtype` that is given here converts integers and booleans too.
        """
        dtype_name = None if dtype is None else _dtypes.name_of(dtype)
        if device is not None:
            device = _frameworks.device_for(self._framework, _options.device_name(device))
        return self._get(name, Wanted(_lengths(shape), dtype_name, device))

    def get_optional(
        self, name: str, shape: Shape = None, *, dtype: Any = None, device: Any = None
    ) -> Any:
        """As `get`, but `None` if there is no such tensor."""
        if _info.checked_name(name) not in self:
            return None
        return self.get(name, shape, dtype=dtype, device=device)

    def get_raw(self, name: str, shape: Shape = None) -> Any:
        """As `get`, but as the checkpoint has it, whatever the scope's dtype."""
        return self._get(name, Wanted(_lengths(shape), raw=True))

    def ignore(self, which: Selector) -> None:
        """Marks tensors below the prefix as used, by their full names, without loading them."""
        self._scope.ignore(_info.native_selector(which))

    def unused(self) -> list[str]:
        """The full names of the tensors below the prefix that have not been used, sorted."""
        return self._scope.unused()

    def check_all_used(self, ignored: Selector = ()) -> None:
        """Raises, naming them, if any tensor below the prefix but those of `ignored` is unused."""
        self._scope.check_all_used(_info.native_selector(ignored))

    def plan(
        self,
        make: Callable[Concatenate[Self, _Arguments], object],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> int:
        """Runs `make(scope, *args, **kwargs)` against stand-ins, whose values mean nothing.

        Raises one error for every tensor that is missing, misshapen or unused below the prefix.
        Gives the bytes that were asked for. Reads no data, and marks nothing as used.
        """
        size: int = self._run(self._scope.plan, lambda scope: make(scope, *args, **kwargs))
        return size

    def bind(
        self,
        make: Callable[Concatenate[Self, _Arguments], _Model],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Model:
        """`plan`, then one parallel load, then `make` again, on real tensors. Gives its result."""
        with self._watcher:
            model: _Model = self._run(self._scope.bind, lambda scope: make(scope, *args, **kwargs))
        return model

    def _run(self, native: Callable[..., Any], make: Callable[[Self], object]) -> Any:
        """A plan reports its faults in place of the constructor's error, which must not be lost."""
        raised: list[BaseException] = []

        def construct(scope: _native.Scope) -> object:
            try:
                return make(self._over(scope))
            except BaseException as error:
                raised.append(error)
                raise

        try:
            return native(construct)
        except _errors.Error as faults:
            if not raised or raised[0] is faults:
                raise
            if isinstance(raised[0], Exception):
                raise faults from raised[0]
            raise raised[0] from None
        finally:
            raised.clear()  # Its traceback holds this frame, and so the tensors.
