"""Jitted kernels, and the ways in which their launches are started, watched and taken over."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from trnlab.sim.isa.ordering import Dependency, as_kind
from trnlab.sim.launch import frameworks, python_warnings
from trnlab.sim.launch.by_rank import ByRank, count_ranks, paired, split
from trnlab.sim.launch.configs import CompileConfig, Configs, SpecializationConfig
from trnlab.sim.launch.execution import Launch, execute
from trnlab.sim.launch.python_subset import definition_site
from trnlab.sim.launch.rank_findings import merged_findings
from trnlab.sim.launch.ranks import execute_ranks, raise_on_error
from trnlab.sim.state.context import report, running
from trnlab.sim.state.environment import lnc_from_environment, rounding_from_environment, target_from_environment
from trnlab.sim.state.features import require_feature
from trnlab.sim.state.machine import Mode
from trnlab.trace.releases import ReleaseName
from trnlab.trace.sites import Frame, Site, Stack


class Request(NamedTuple):
    """A launch that has not run yet. Its tensors are NumPy arrays."""

    kernel: Kernel
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    lnc: int
    target: str
    ranks: int | None = None
    """For a launch on several ranks, their number. Some arguments are then `ByRank`, and so must the result be."""


class Adapter(Protocol):
    """Takes the calls whose tensors the simulator cannot read as they are, such as those on a device or in a graph."""

    def takes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool: ...

    def call(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


_NO_CONFIGS = Configs()
adapters: list[Adapter] = []
_recorders: list[list[Launch]] = []
_launched = threading.Event()
_handlers: list[Callable[[Request], Any]] = []
_in_handler = ContextVar("in_handler", default=False)
_for_framework = ContextVar("for_framework", default=False)
"""A model cannot go on with a result of another type than the kernel declares."""


class Kernel:
    """A function under `@nki.jit`."""

    ranks: int | None = None
    """On how many ranks a call runs, if its arguments do not say."""

    def __init__(
        self,
        func: Callable[..., Any],
        lnc: int | None = None,
        schedule: Sequence[Any] = (),
        platform_target: str | None = None,
        configs: Configs = _NO_CONFIGS,
    ) -> None:
        functools.update_wrapper(self, func)
        self.func, self.lnc, self.schedule, self.platform_target = func, lnc, schedule, platform_target
        self.configs = configs

    @property
    def release_entries(self) -> list[str]:
        """What its options use that only some releases have."""
        return self.configs.entries + ["Kernel.with_schedule(kind=)"] * any(len(edge) > 2 for edge in self.schedule)

    @property
    def name(self) -> str:
        return str(getattr(self.func, "__name__", type(self.func).__name__))

    @functools.cached_property
    def site(self) -> Site:
        code = getattr(inspect.unwrap(self.func), "__code__", None)
        return definition_site(code) if code else Site(f"<{self.name}>", 0)

    @functools.cached_property
    def definition(self) -> Stack:
        """Where findings about the kernel as a whole are reported."""
        return Stack([Frame(*self.site, self.name)])

    def __repr__(self) -> str:
        return f"<NKI kernel {self.name}{'' if self.lnc is None else [self.lnc]}>"

    def __getitem__(self, lnc: int | tuple[int]) -> Kernel:
        (count,) = lnc if isinstance(lnc, tuple) and len(lnc) == 1 else (lnc,)
        if count not in (1, 2):
            raise ValueError(f"{self.name}[{lnc!r}]: the launch grid is the LNC, which is 1 or 2")
        return Kernel(self.func, int(count), self.schedule, self.platform_target, self.configs)

    def with_schedule(self, edges: Sequence[Any], kind: Dependency | None = None) -> Kernel:
        """The kernel with added order: each edge is (name, name or names that it runs after)."""
        added = edges if kind is None else [(*edge[:2], as_kind(kind)) for edge in edges]
        return Kernel(self.func, self.lnc, (*self.schedule, *added), self.platform_target, self.configs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for adapter in adapters:  # first, since torch.compile traces this method and cannot follow the rest
            if adapter.takes(args, kwargs):
                return adapter.call(self, args, kwargs)
        if (core := running.get()) is not None:
            self._check_nesting(core.machine.configs)
            return self.func(*args, **kwargs)
        return frameworks.call(self._serve, self.outline, args, kwargs)

    def outline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launch:
        """The shapes and types that a call would return, and the arguments that it would write, for a graph's tracer.

        No value of the arrays is read. It counts as a launch only if the kernel cannot finish, and then it raises.
        """
        launch = execute(self, args, kwargs, *self._placement(), Mode(arithmetic=False, knows_inputs=False))
        if launch.exception is not None:
            _recorded(launch).raise_on_error()
        return launch

    def _check_nesting(self, outer: Configs) -> None:
        for entry in self.configs.entries:
            require_feature(entry)
        if option := outer.disagreement(self.configs):
            allowed = outer.specialization_config and outer.specialization_config.allow_nested_config_override
            problem = f"{self.name} has another {option} in its compile_config than the kernel that calls it"
            remedy = "give both one config, or set allow_nested_config_override in the caller's specialization_config"
            report("nested-config", problem, remedy, lenient=bool(allowed))

    def _placement(self) -> tuple[int | None, str]:
        return self.lnc or lnc_from_environment(), target_from_environment(self.platform_target)

    def _serve(self, args: tuple[Any, ...], kwargs: dict[str, Any], for_framework: bool) -> Any:
        token = _for_framework.set(for_framework or _for_framework.get())
        try:
            return self._launch(args, kwargs)
        finally:
            _for_framework.reset(token)

    def _launch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        lnc, target = self._placement()
        ranks = self.ranks or count_ranks(args, kwargs)
        if _handlers and not _in_handler.get():
            return _handlers[-1](Request(self, args, kwargs, lnc or 1, target, ranks))
        rounds = rounding_from_environment()
        mode = Mode(rounds=rounds, keeps_types=rounds or _for_framework.get())
        if ranks is None:
            launch = _recorded(execute(self, args, kwargs, lnc, target, mode))
            launch.raise_on_error()
            findings, outputs = launch.findings, launch.outputs
        else:
            launches = [*map(_recorded, execute_ranks(self, split(args, kwargs, ranks), lnc, target, mode))]
            raise_on_error(launches)
            findings = merged_findings([launch.trace for launch in launches])
            outputs = ByRank(launch.outputs for launch in launches)
        if not _recorders and not _handlers:  # whoever watches the launches reports on them
            python_warnings.show(findings)
        return outputs


def jit(
    fn: Callable[..., Any] | None = None,
    platform_target: str | None = None,
    *,
    compile_config: CompileConfig | None = None,
    specialization_config: SpecializationConfig | None = None,
    **options: Any,
) -> Any:
    """Make a function a kernel. Beta 2's `platform_target` is its default chip; the rest steer only AWS's compiler."""
    configs = Configs(compile_config, specialization_config).checked()
    if fn is None:
        return functools.partial(jit, platform_target=platform_target, **configs._asdict())
    kernel = as_kernel(fn)
    if not platform_target and not any(configs):
        return kernel
    configs = configs if any(configs) else kernel.configs
    return Kernel(kernel.func, kernel.lnc, kernel.schedule, platform_target or kernel.platform_target, configs)


def execute_once(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`nki.execute`: what would run on a device with no framework is simulated."""
    return as_kernel(kernel)(*args, **kwargs)


def as_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel for a jitted or plain function. Calling it simulates it."""
    if not callable(function):
        raise TypeError(f"a kernel is a function, not {function!r}")
    return function if isinstance(function, Kernel) else Kernel(function)


def run(
    kernel: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    lnc: int | None = None,
    target: str = "trn2",
    arithmetic: bool = True,
    nki: ReleaseName | None = None,
) -> Launch:
    """Simulate one launch, and report the kernel's faults as findings.

    `lnc` defaults to the kernel's launch grid, else 1. Without `arithmetic`, only small integer work is computed: that
    is quick and gives the same estimate, but no outputs, and no findings that depend on values or on what was written.
    A `placeholder` among the arguments has the same effect.
    `nki` is the release whose names and rules apply, such as "0.7"; it defaults to the one that `install` chose.
    """
    jitted = as_kernel(kernel)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args is a tuple of the kernel's arguments, not a {type(args).__name__}")
    if count_ranks(args, kwargs or {}):
        raise TypeError("run launches one rank, but an argument is ByRank; use run_ranks, or call the kernel")
    lnc = (jitted.lnc or 1) if lnc is None else lnc
    return _recorded(execute(jitted, args, kwargs or {}, lnc, target, Mode(arithmetic), nki))


def run_ranks(
    kernel: Callable[..., Any],
    args_by_rank: Sequence[Sequence[Any]],
    kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    lnc: int | None = None,
    target: str = "trn2",
    arithmetic: bool = True,
    nki: ReleaseName | None = None,
) -> list[Launch]:
    """As `run`, on one rank for each tuple of arguments. `kwargs` is for all ranks, or a list with a dict for each."""
    jitted = as_kernel(kernel)
    lnc = (jitted.lnc or 1) if lnc is None else lnc
    return [*map(_recorded, execute_ranks(jitted, paired(args_by_rank, kwargs), lnc, target, Mode(arithmetic), nki))]


@contextmanager
def record() -> Iterator[list[Launch]]:
    """Collect every simulated launch, from any thread, until the block ends."""
    launches: list[Launch] = []
    _recorders.append(launches)
    try:
        yield launches
    finally:
        _recorders[:] = [recorder for recorder in _recorders if recorder is not launches]


@contextmanager
def serve(handler: Callable[[Request], Any]) -> Iterator[None]:
    """Hand each call of a kernel, from any thread, to `handler`, which returns its outputs, in place of simulating it.

    The handler gets one call at a time. The kernels that it calls itself are simulated.
    """
    lock = threading.Lock()

    def handle(request: Request) -> Any:
        token = _in_handler.set(True)
        try:
            with lock:
                return handler(request)
        finally:
            _in_handler.reset(token)

    _handlers.append(handle)
    try:
        yield
    finally:
        _handlers.remove(handle)


def has_launched() -> bool:
    """Whether this process has simulated any launch."""
    return _launched.is_set()


def _recorded(launch: Launch) -> Launch:
    _launched.set()
    for recorder in _recorders:
        recorder.append(launch)
    return launch
