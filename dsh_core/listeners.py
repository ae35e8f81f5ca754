"""Keeps the hook specs and the listeners of one plugin tree in a pluggy `PluginManager`.

pluggy reads the specs, registers the plugin objects and validates them. This module adds what
pluggy has no notion of: the order of rows, scopes, and hooks that are awaited.
"""

from __future__ import annotations

import inspect
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import pluggy

from dsh_core.returns import return_check
from dsh_core.scopes import Scope
from dsh_core.wording import nearest
from dsh_hookspecs import Json, Undo
from dsh_hookspecs.errors import ConfigError

if TYPE_CHECKING:
    from dsh_core.context import Context

Mode = Literal["emit", "bail", "parallel", "serial", "waterfall", "service"]


class Spec:
    """A declared hook or service: its `name`, `arguments`, `function` and dispatch `mode`."""

    def __init__(self, caller: pluggy.HookCaller) -> None:
        assert caller.spec
        self.name, self.function = caller.name, caller.spec.function
        keyword_only = inspect.getargs(self.function.__code__).args[len(caller.spec.argnames) :]
        names = dict.fromkeys([*caller.spec.argnames, *keyword_only])
        self.arguments = tuple(name for name in names if name != "self")
        first = caller.spec.opts["firstresult"]
        self.mode: Mode = "emit"
        if "call_next" in self.arguments:
            self.mode = "waterfall"
        elif inspect.iscoroutinefunction(self.function):
            self.mode = "serial" if first else "parallel"
        elif first:
            self.mode = "bail" if self.arguments else "service"

    @cached_property
    def accepts(self) -> Callable[[object], bool]:
        """Test whether a listener's result has the type that the spec's annotation gives."""
        return return_check(self.function)


class Listener:
    """One callable that listens to one hook, with the options of its `@hookimpl` marker."""

    spec: Spec

    def __init__(self, ctx: Context, hook: str, function: Callable[..., Any], options: Json):
        self.hook, self.function, self.owner, self.scope = hook, function, ctx.fiber, ctx.scope
        self.options = options | {"specname": hook}
        self.wrapper = bool(options.get("wrapper"))
        self.live = True

    def attach(self, spec: Spec) -> None:
        """Take the hook's spec, and check what pluggy cannot know about its dispatch mode."""
        self.spec = spec
        vars(self).pop("parameters", None)
        if spec.mode == "service":
            raise self.fault(f"{spec.name!r} is a service, not a hook. Use ctx.provide.")
        if spec.mode in ("emit", "bail") and inspect.iscoroutinefunction(self.function):
            raise self.fault(f"{spec.name!r} is not awaited. Use `def`, and ctx.spawn if needed.")
        if self.options.get("hookwrapper") or (self.wrapper and spec.mode != "waterfall"):
            raise self.fault("a wrapper needs wrapper=True and a hook that takes `call_next`.")
        code = getattr(self.function, "__code__", None)
        if code is None or code.co_kwonlyargcount:  # pluggy does not see these parameters
            _ = self.parameters

    @cached_property
    def parameters(self) -> tuple[list[str], list[str]]:
        """The arguments that it gets in order, since it has no names for them, and by name."""
        known = self.spec.arguments
        values = [name for name in known if name != "call_next"]
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except ValueError:  # some built-ins, such as print, have no signature
            return values, []
        count, named = 0, []
        for parameter in parameters:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                count += 1
            elif parameter.kind is parameter.VAR_POSITIONAL:
                count = len(values)
            elif parameter.kind is parameter.VAR_KEYWORD:
                named += values
            elif parameter.name in known:
                named.append(parameter.name)
            elif parameter.default is parameter.empty:
                hint = nearest(parameter.name, known)
                raise self.fault(f"{self.hook!r} has no argument {parameter.name!r}.{hint}")
        return values[:count], [name for name in named if name not in values[:count]]

    def call(self, arguments: Json) -> Any:
        ordered, named = self.parameters
        return self.function(*[arguments[n] for n in ordered], **{n: arguments[n] for n in named})

    def fault(self, problem: str) -> ConfigError:
        """Make an error that starts with the listener's file and line."""
        code = getattr(self.function, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}: " if code else ""
        return ConfigError(place + problem)


class _Functions:
    """The plugin object for listeners that have none of their own, such as those of `ctx.on`."""

    def __init__(self, listeners: Mapping[str, Listener]) -> None:
        for key, listener in listeners.items():
            setattr(self, key, _as_function(listener.function))


def _as_function(listener: Callable[..., Any]) -> Callable[..., Any]:
    """pluggy takes only functions and methods, and matches all their parameters by name."""
    code = getattr(listener, "__code__", None)
    if inspect.isroutine(listener) and code and not code.co_posonlyargcount:
        return listener
    if inspect.isgeneratorfunction(listener):
        return lambda *values, **named: (yield from listener(*values, **named))
    return lambda *values, **named: listener(*values, **named)


class ListenerTable(pluggy.PluginManager):
    """The plugin manager of one tree. Each registration belongs to a fiber and a scope."""

    def __init__(self) -> None:
        super().__init__("dsh")
        self.specs: dict[str, Spec] = {}
        self._registered: dict[str, Mapping[str, Listener]] = {}
        """The listeners of each plugin object, by its name in pluggy and then by attribute."""
        self._adding: Mapping[str, Listener] = {}
        self._sorted: dict[str, WeakKeyDictionary[Scope, tuple[Listener, ...]]]
        self._sorted = defaultdict(WeakKeyDictionary)
        self._numbers = itertools.count()

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """Give pluggy the options of the listeners that `add` is registering."""
        return self._adding[name].options if name in self._adding else None

    def parse_hookspec_opts(self, module_or_class: Any, name: str) -> Any:
        """Skip the attributes that every object has."""
        return None if name[:2] == "__" else super().parse_hookspec_opts(module_or_class, name)

    def declare(self, namespace: ModuleType | type) -> Undo:
        """Add the specs of a module or class. Listeners that came early are validated now."""
        for name in self.specs.keys() & dir(namespace):
            if self.parse_hookspec_opts(namespace, name):
                raise ConfigError(f"the hook {name!r} is already declared. Give yours a prefix.")

        def declared() -> list[pluggy.HookCaller]:
            callers = vars(self.hook).values()
            return [caller for caller in callers if caller.spec and caller.name not in self.specs]

        while True:
            try:
                self.add_hookspecs(namespace)
                break
            except pluggy.PluginValidationError as error:  # the listener's fault, so try again
                self._fail(error.plugin, self._explain(error, self._of(error.plugin)))
                for caller in declared():
                    caller.spec = None
        callers = declared()
        self.specs.update({caller.name: Spec(caller) for caller in callers})
        for caller in callers:
            for listener in self._listening(caller.name):
                try:
                    listener.attach(self.specs[caller.name])
                except ConfigError as error:
                    listener.live = False
                    listener.owner.fail(error)

        def withdraw() -> None:
            for caller in callers:
                del self.specs[caller.name]
                caller.spec = None
                for impl in caller.get_hookimpls():  # they wait for the hook to come back
                    impl.optionalhook = True  # type: ignore[misc]

        return withdraw

    def add(self, listeners: Mapping[str, Listener], plugin: object = None) -> Undo:
        """Register a plugin object, whose listeners are given by the names of its attributes."""
        for listener in listeners.values():
            if spec := self.specs.get(listener.hook):
                listener.attach(spec)
            elif listener.owner.active and not listener.options.get("optionalhook"):
                raise self._unknown(listener)  # while it loads, a later row may declare the hook
        if plugin is None or self.is_registered(plugin):  # several rows may mount one module
            plugin = _Functions(listeners)
        name, self._adding = str(next(self._numbers)), listeners

        def remove() -> None:
            self.unregister(name=name)
            self._registered.pop(name, None)
            for listener in listeners.values():
                listener.live = False
                self._sorted.pop(listener.hook, None)  # or it would keep its scope alive

        try:
            self.register(plugin, name)
        except pluggy.PluginValidationError as error:
            remove()
            raise self._explain(error, list(listeners.values())) from None
        finally:
            self._adding = {}
        self._registered[name] = listeners
        for listener in listeners.values():
            self._sorted.pop(listener.hook, None)
        return remove

    def listeners(self, scope: Scope, hook: str) -> tuple[Listener, ...]:
        """Return the listeners that a call from `scope` reaches, in the order in which they run."""
        if (listeners := self._sorted[hook].get(scope)) is None:
            chain = scope.chain
            reached = [listener for listener in self._listening(hook) if listener.scope in chain]
            listeners = self._sorted[hook][scope] = tuple(sorted(reached, key=_rank))
        return listeners

    def everyone(self) -> list[Listener]:
        return [listener for group in self._registered.values() for listener in group.values()]

    def reorder(self) -> None:
        """Forget the order of the listeners, because rows have moved."""
        self._sorted.clear()

    def fail_undeclared(self) -> None:
        """Fail each plugin that listens to a hook that no row has declared."""
        while True:
            try:
                return self.check_pending()
            except pluggy.PluginValidationError as error:
                unknown = [each for each in self._of(error.plugin) if each.hook not in self.specs]
                first = min(unknown, key=lambda each: bool(each.options.get("optionalhook")))
                self._fail(error.plugin, self._unknown(first))

    def _listening(self, hook: str) -> list[Listener]:
        caller = getattr(self.hook, hook, None)
        names = {impl.plugin_name for impl in caller.get_hookimpls()} if caller else ()
        groups = [self._registered[name] for name in sorted(names, key=int)]
        return [each for group in groups for each in group.values() if each.hook == hook]

    def _of(self, plugin: object) -> list[Listener]:
        return list(self._registered[str(self.get_name(plugin))].values())

    def _fail(self, plugin: object, error: ConfigError) -> None:
        for listener in self._of(plugin):
            listener.live = False
            listener.owner.fail(error)
        self.unregister(plugin)

    def _explain(self, error: Exception, listeners: list[Listener]) -> ConfigError:
        """Put pluggy's validation error into words that name the place and the remedy."""
        for listener in listeners:
            if (caller := getattr(self.hook, listener.hook, None)) and caller.spec:
                listener.spec = Spec(caller)
                try:
                    _ = listener.parameters
                except ConfigError as fault:
                    return fault
                if listener.wrapper and not inspect.isgeneratorfunction(listener.function):
                    return listener.fault("wrapper=True needs a plain generator that yields once.")
        return listeners[0].fault(str(error).splitlines()[-1])

    def _unknown(self, listener: Listener) -> ConfigError:
        hooks = [name for name, spec in self.specs.items() if spec.mode != "service"]
        return listener.fault(f"there is no hook {listener.hook!r}.{nearest(listener.hook, hooks)}")


def _rank(listener: Listener) -> tuple[int, tuple[int, ...]]:
    """Put `tryfirst` before the order of rows and `trylast` after it."""
    first, last = (bool(listener.options.get(key)) for key in ("tryfirst", "trylast"))
    return last - first, listener.owner.order
