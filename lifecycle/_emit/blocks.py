"""One block of work as a `with` statement, an `async with` statement or a decorator."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

_Handle = TypeVar("_Handle")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Block(Generic[_Handle]):
    """Calls `begin` on entry, and `finish` on exit with the exception, if any, which is raised again."""

    def __init__(self, begin: Callable[[], _Handle], finish: Callable[[BaseException | None], None]) -> None:
        self._begin, self._finish = begin, finish

    def __enter__(self) -> _Handle:
        self._pid = os.getpid()
        return self._begin()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A child that was forked in the block leaves it too, while the work goes on in its parent.
        if os.getpid() == self._pid:
            self._finish(error)

    async def __aenter__(self) -> _Handle:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: _Function) -> _Function:
        """The block lasts while the function's body runs, which for a coroutine or a generator is after the call."""

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Block(self._begin, self._finish):
                return await function(*args, **kwargs)

        async def async_generator(*args: Any, **kwargs: Any) -> Any:
            async with Block(self._begin, self._finish), contextlib.aclosing(function(*args, **kwargs)) as items:
                async for item in items:
                    yield item

        def generator(*args: Any, **kwargs: Any) -> Any:
            with Block(self._begin, self._finish):
                return (yield from function(*args, **kwargs))

        def plain(*args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as block:
                block.enter_context(Block(self._begin, self._finish))
                result = function(*args, **kwargs)
                # An `async def` under another decorator looks like a plain function.
                return _awaited(result, block.pop_all()) if inspect.iscoroutine(result) else result

        wrappers: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
            (inspect.iscoroutinefunction, coroutine),
            (inspect.isasyncgenfunction, async_generator),
            (inspect.isgeneratorfunction, generator),
        ]
        wrapper = next((wrapper for fits, wrapper in wrappers if fits(function)), plain)
        return cast(_Function, functools.wraps(function)(wrapper))


async def _awaited(coroutine: Any, block: contextlib.ExitStack) -> Any:
    with block:
        return await coroutine
