"""A `contextmanager` whose clean-up runs wherever Ctrl-C lands.

Python can raise KeyboardInterrupt at the end of an `__enter__` or the start of an `__exit__`. contextlib's generator
then stays suspended, with its locks held, for as long as the traceback lives. Here only the `with` statement itself
holds the generator. Python drops it as the exception leaves the statement, which runs its `finally` blocks.
"""

import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def scoped(function: Callable[P, Generator[T, None, None]]) -> Callable[P, AbstractContextManager[T, None]]:
    """Make a context manager, for a `with` statement only, of a generator that yields once and swallows no error."""

    @wraps(function)
    def start(*arguments: P.args, **options: P.kwargs) -> Any:
        return _Scope(function(*arguments, **options))

    return start


class _Scope:
    def __init__(self, generator: Generator[Any, None, None]) -> None:
        self._unclaimed = [generator]
        self._generator: Callable[[], Any] = weakref.ref(generator)

    def __enter__(self) -> Any:
        return next(self._generator())

    @property
    def __exit__(self) -> Any:
        """Hand the generator over to the `with` statement, which fetches this before it calls `__enter__`."""
        leave: Any = partial(_leave, self._generator)
        leave.generator = self._unclaimed.pop()  # not an argument, which a traceback would keep alive
        return leave


def _leave(generator: Callable[[], Any], _kind: object, error: BaseException | None, _traceback: object) -> None:
    if error is None:
        next(generator(), None)
    else:
        generator().close()
