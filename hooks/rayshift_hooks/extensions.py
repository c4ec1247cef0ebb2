"""`@hook`, and what a hook is given. The built-in checks register here just as users' extensions do."""

from __future__ import annotations

import inspect
import linecache
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from rayshift_hooks.conventions import Json
from rayshift_hooks.errors import Failure, Veto

if TYPE_CHECKING:
    import requests

EVENTS = ("preflight", "gate", "after_step", "before_switch", "after_switch", "failed")
_MARK = "rayshift_events"
_FOLDER = "hooks.extensions/"


@dataclass(frozen=True)
class Target:
    """One generation, reached directly and not through the Services."""

    name: str
    # Where its head's Serve proxy listens. Empty while it has no running head.
    url: str = ""
    # Sent with every request. In a mesh, the head's agent passes requests on, as this Job has no sidecar.
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        """Takes the options of `requests.request`."""
        import requests

        if not self.url:
            raise Veto(f"{self.name} has no running head to ask")
        with requests.Session() as session:
            session.headers.update(self.headers)
            session.trust_env = False  # a proxy in hooks.env is for the world outside
            # With TLS, the certificate is for the service's public name and not for a pod's address.
            return session.request(method, self.url + path, **{"timeout": 10, "verify": False, **options})

    def get(self, path: str, **options: Any) -> requests.Response:
        return self.request("GET", path, **options)

    def post(self, path: str, **options: Any) -> requests.Response:
        return self.request("POST", path, **options)


@dataclass(frozen=True)
class Context:
    """What an extension is given. docs/guides/extensions.md describes each field."""

    release: str
    namespace: str
    # "upgrade" (an install too), "rollback" or "test".
    action: str
    log: Callable[[str], None]
    # The generation that is about to serve. In an in-place change it is the live one. Unnamed before there is one.
    candidate: Target = field(default_factory=lambda: Target(""))
    # The generation that served when the Helm action began.
    live: Target | None = None
    # serve.checks, with their headersFrom filled in.
    checks: list[Json] = field(default_factory=list)
    # For "after_step": the candidate's percent of the traffic, and its requests and errors during the pause.
    weight: int = 0
    requests: int = 0
    errors: int = 0
    # For "failed": why.
    error: str = ""


Hook = Callable[[Context], None]
_Function = TypeVar("_Function", bound=Hook)


def hook(event: str) -> Callable[[_Function], _Function]:
    """Runs the function at `event`. Functions run in the order of their files' names, then as they are written."""
    if event not in EVENTS:
        raise ValueError(f"@hook needs one of {', '.join(EVENTS)}, not {event!r}")

    def mark(function: _Function) -> _Function:
        # Calling one of these runs none of its body, so it would pass every gate.
        lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(is_lazy(function) for is_lazy in lazy):
            raise TypeError("@hook needs a plain function, with no `async` or `yield`. Call asyncio.run inside it")
        setattr(function, _MARK, (*getattr(function, _MARK, ()), event))
        return function

    return mark


class Hooks:
    """The functions that `@hook` has marked in these modules, in their order."""

    def __init__(self, modules: list[types.ModuleType]) -> None:
        found = [value for module in modules for value in vars(module).values() if callable(value)]
        self._functions: list[Hook] = list(
            dict.fromkeys(each for each in found if _MARK in getattr(each, "__dict__", {}))
        )

    def run(self, event: str, context: Context) -> None:
        for function in self._for(event):
            _call(function, context)

    def notify(self, event: str, context: Context) -> list[str]:
        """For events after the verdict: every function runs, and what went wrong is only returned."""
        problems = []
        for function in self._for(event):
            try:
                _call(function, context)
            except Failure as failure:
                problems.append(str(failure))
        return problems

    def _for(self, event: str) -> list[Hook]:
        return [function for function in self._functions if event in getattr(function, _MARK)]


def load(sources: dict[str, str]) -> list[types.ModuleType]:
    """Each file becomes the module `extensions.<name>`, which a later file may import."""
    package = sys.modules["extensions"] = types.ModuleType("extensions")
    package.__path__ = []
    modules = []
    for filename, source in sorted(sources.items()):
        stem, path, text = filename.removesuffix(".py"), _FOLDER + filename, source.removeprefix("\ufeff")
        module = sys.modules[f"extensions.{stem}"] = types.ModuleType(f"extensions.{stem}")
        setattr(package, stem, module)
        linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
        try:
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise Failure(f"the extension {filename} does not load: {_describe(error)}") from error
        modules.append(module)
    return modules


def _call(function: Hook, context: Context) -> None:
    built_in = function.__module__.startswith("rayshift_hooks.")
    try:
        function(context)
    except Veto as veto:
        if built_in:
            raise
        raise Veto(f"vetoed by {function.__name__}: {veto}") from veto
    except (Exception, SystemExit) as error:
        raise Veto(f"the extension {function.__name__} raised {_describe(error)}") from error


def _describe(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(_FOLDER)]
    where = f" ({frames[-1].filename.removeprefix(_FOLDER)}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
