import copy
import itertools
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, Self, TypeVar, overload

from loadstone import (
    _destinations,
    _errors,
    _frameworks,
    _info,
    _native,
    _notebook,
    _options,
    _recipe,
)
from loadstone._progress import Progress, Watcher
from loadstone._views import Views

_Item = TypeVar("_Item")


class Checkpoint(Views, Mapping[str, Any]):
    """A mapping from names to tensors, each loaded when it is asked for. See `loadstone.open`.

    It is immutable and safe to share between threads. Its views are checkpoints too, which do
    their work when they deliver. Arrays that it has delivered outlive it.

    The methods that deliver take the options of `loadstone.load`. One that is left out is as
    `open` was given it. Only `open` and the views make one: the constructor is no API.

    One that was opened from paths or URLs can be pickled, with its views, to reach another process.
    Unpickling opens the files again, and raises if one has changed.
    """

    __module__ = "loadstone"

    def __init__(
        self,
        opened: _native.Checkpoint,
        framework: str,
        options: _options.Load,
        recipe: _recipe.Recipe = _recipe.IN_MEMORY,
    ) -> None:
        self._opened = opened
        self._recipe = recipe
        self._framework = framework
        self._options = options

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, _memo: object) -> Self:
        return copy.copy(self)  # Nothing inside can change, and each copy closes by itself.

    def __reduce__(self) -> tuple[Any, ...]:
        self._recipe.require_shareable(self.name)
        return _reopen, (self._recipe, self._handle.file_versions(), self._framework, self._options)

    def close(self) -> None:
        """Lets the files go. Views and streams that were made from it keep them until they go."""
        self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self._handle)

    def __iter__(self) -> Iterator[str]:
        return iter(self._handle.names())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._handle.contains(_info.checked_name(name))

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise _errors.error("tensor_not_found", f"there is no tensor named {name!r}")
        framework = _frameworks.named(self._framework)
        options = _frameworks.placed(framework, self._options)
        array = self._handle.load_one(_info.checked_name(name), options, framework.PAIRED_FP4)
        return framework.adopt(name, array)

    def get(self, name: str, default: Any = None) -> Any:
        """The tensor, or `default` if there is none of this name."""
        return self[name] if name in self else default  # noqa: SIM401

    # A mapping's own comparison would load every tensor.
    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        if self._opened is None:
            return "<loadstone.Checkpoint, closed>"
        infos, sources = self.infos(), self.sources
        dtypes = ", ".join(sorted({info.dtype for info in infos}))
        place = f" {sources[0]!r}" if sources else ""
        more = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        return (
            f"<loadstone.Checkpoint{place}{more}: {self.format}, {len(infos):,} tensors"
            f"{f' ({dtypes})' if dtypes else ''}, {sum(info.bytes for info in infos):,} bytes>"
        )

    def _repr_html_(self) -> str | None:
        """What a notebook shows. It reads no tensor."""
        return None if self._opened is None else _notebook.checkpoint_html(self)

    @overload
    def load(
        self,
        *,
        framework: str | None = ...,
        dtype: Any = ...,
        device: Any = ...,
        io: str | None = ...,
        threads: int | None = ...,
        progress: Progress = ...,
        stop: threading.Event | None = ...,
        memory_limit: int | str | None = ...,
    ) -> dict[str, Any]: ...
    @overload
    def load(
        self,
        name: str,
        *,
        framework: str | None = ...,
        dtype: Any = ...,
        device: Any = ...,
        io: str | None = ...,
        threads: int | None = ...,
        progress: Progress = ...,
        stop: threading.Event | None = ...,
        memory_limit: int | str | None = ...,
    ) -> Any: ...
    def load(
        self,
        name: str | None = None,
        *,
        framework: str | None = None,
        dtype: Any = None,
        device: Any = None,
        io: str | None = None,
        threads: int | None = None,
        progress: Progress = False,
        stop: threading.Event | None = None,
        memory_limit: int | str | None = None,
    ) -> Any:
        """A dict of every tensor, loaded in one parallel pass; or the one tensor called `name`.

        With a `name`, `dtype` converts integers and booleans too.
        """
        target = _frameworks.named(framework or self._framework)
        with Watcher("Loading", progress, stop) as watcher:
            options = self._options.updated(
                dtype=dtype,
                device=device,
                io=io,
                threads=threads,
                progress=watcher.callback,
                check_stop=watcher.check_stop,
                memory_limit=memory_limit,
            )
            options = _frameworks.placed(target, options)
            if name is not None:
                _info.checked_name(name)
                return target.adopt(name, self._handle.load_one(name, options, target.PAIRED_FP4))
            return _frameworks.adopt_all(target, self._handle.load(options, target.PAIRED_FP4))

    def load_into(
        self,
        destinations: Mapping[str, Any],
        *,
        io: str | None = None,
        threads: int | None = None,
        progress: Progress = False,
        stop: threading.Event | None = None,
    ) -> None:
        """Fills numpy arrays or torch tensors in place, each converted to its own dtype.

        Every name and shape is checked before anything is written. An entry may be missing from
        the checkpoint if it is the same memory as one that is there, as a tied head is.

        A name that the checkpoint lacks is looked for as transformers would load it: under another
        prefix, renamed, with the experts stacked or apart, or in a GGUF file's conventions.

        Of a DTensor, each rank reads its own part. Every rank of its mesh must make this call,
        and if one fails, they all raise.
        """
        with _destinations.failing_together(destinations):
            self._fill(destinations, progress, stop, io=io, threads=threads)

    def _fill(
        self,
        destinations: Mapping[str, Any],
        progress: Progress,
        stop: threading.Event | None,
        **given: Any,
    ) -> None:
        with Watcher("Loading", progress, stop) as watcher:
            options = self._options.updated(
                progress=watcher.callback, check_stop=watcher.check_stop, **given
            )
            _destinations.fill(self._handle, destinations, options)

    def stream(
        self,
        *,
        framework: str | None = None,
        dtype: Any = None,
        device: Any = None,
        io: str | None = None,
        threads: int | None = None,
        progress: Progress = False,
        stop: threading.Event | None = None,
        memory_limit: int | str | None = None,
    ) -> Generator[tuple[str, Any], None, None]:
        """Yields `(name, tensor)` in order. It can be left early.

        It reads at most 64 MiB ahead, and further on a GPU that has the room.
        """
        target = _frameworks.named(framework or self._framework)
        watcher = Watcher("Loading", progress, stop)
        options = self._options.updated(
            dtype=dtype,
            device=device,
            io=io,
            threads=threads,
            progress=watcher.callback,
            memory_limit=memory_limit,
        )
        arrays = self._handle.stream(_frameworks.placed(target, options), target.PAIRED_FP4)
        return _watched(watcher, arrays, lambda name, array: (name, target.adopt(name, array)))

    def chunks(
        self,
        *,
        dtype: Any = None,
        io: str | None = None,
        threads: int | None = None,
        progress: Progress = False,
        stop: threading.Event | None = None,
    ) -> Generator[tuple[str, int, bytes], None, None]:
        """Yields `(name, offset, data)`: each tensor's bytes in pieces, whatever its size."""
        watcher = Watcher("Reading", progress, stop)
        options = self._options.updated(
            dtype=dtype, device="cpu", io=io, threads=threads, progress=watcher.callback
        )
        return _watched(watcher, self._handle.chunks(options), lambda *chunk: chunk)


def _reopen(
    recipe: _recipe.Recipe, versions: dict[bytes, bytes], framework: str, options: _options.Load
) -> Checkpoint:
    return Checkpoint(recipe.follow(versions), framework, options, recipe)


def _watched(
    watcher: Watcher, items: Iterator[tuple[Any, ...]], convert: Callable[..., _Item]
) -> Generator[_Item, None, None]:
    # No variable holds an item, so the caller's is its last reference.
    with watcher:
        yield from itertools.starmap(convert, items)
