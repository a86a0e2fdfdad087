"""Choosing cases and the workers that run them. None of it needs a store."""

from __future__ import annotations

import errno
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from trnlab import vcs
from trnlab.backends.base import Backend
from trnlab.cases.errors import UnfitEnvironmentError
from trnlab.cases.reads import LAB, Read
from trnlab.cases.result import Result
from trnlab.cases.task import Task
from trnlab.execution import plan
from trnlab.execution.pool import InProcessPool, LocalPool, Pool, run_all
from trnlab.execution.workplace import Workplace
from trnlab.sweeps.options import SweepOptions
from trnlab.sweeps.origins import Origins, workplace

if TYPE_CHECKING:
    from trnlab.execution.shipment import Cargo

T = TypeVar("T")
Say = Callable[[str], None]


@dataclass
class Selected:
    """The tasks that the options choose, and the workers that are ready for them."""

    tasks: list[Task]
    backend: Backend
    pool: Pool
    origins: Origins
    reads: list[Read]
    """The files that the workers have read so far."""

    def run(self, queue: deque[Task] | None = None, backend: Backend | None = None) -> Iterator[tuple[Task, Result]]:
        """All tasks, or those of `queue`, as they finish. A result's artifacts last until the next is asked for."""
        for task, result in run_all(self.pool, backend or self.backend, deque(self.tasks) if queue is None else queue):
            self.reads += self.origins.traced(filter(_is_under_test, result.reads))
            yield task, result

    def ask(self, source: str, function: Callable[..., T], *args: Any) -> T:
        """Call a function where the suite can be imported. The workers must be local."""
        assert isinstance(self.pool, LocalPool)
        value, reads = self.pool.ask(self.backend, source, function, *args)
        self.reads += self.origins.traced(filter(_is_under_test, reads))
        return value


@contextmanager
def selected(options: SweepOptions, backend: Backend, say: Say) -> Iterator[Selected]:
    """Select as a sweep does, for a command that keeps no record of the code."""
    place = workplace(options.settings.root)
    with local_pool(options, place) as local, ExitStack() as stack:
        planned, tasks = choose(options, backend, local, say)
        origins = Origins(place)
        reads = origins.traced(filter(_is_under_test, planned.reads))
        pool: Pool = local
        if options.ray:
            from trnlab.sweeps.witness import Witness

            checkout = vcs.describe(options.settings.root)
            witness = Witness(options, place, checkout, stack.enter_context(scratch_folder()), say)
            witness.saw(planned.reads)
            pool = stack.enter_context(closing(ray_pool(options, local, witness.cargo())))
        yield Selected(tasks, backend, pool, origins, reads)


def _is_under_test(read: Read) -> bool:
    return not str(read.path).startswith(f"{LAB}/") or read.path.is_relative_to(LAB / "suites")


def choose(options: SweepOptions, backend: Backend, local: LocalPool, say: Say) -> tuple[plan.Plan, list[Task]]:
    planned = plan.select(local, backend, plan.Selection(options.suites, options.keywords, options.full, options.nki))
    project = options.settings
    for remark in (*project.unused_patterns(planned.known, options.all_suites), *project.unknown_warnings()):
        say(remark)
    tasks = plan.tasks_for(planned.chosen, options.lncs, options.target, options.seed, options.full, options.nki)
    return planned, tasks


def local_pool(options: SweepOptions, place: Workplace) -> LocalPool:
    return InProcessPool(place) if options.debug else LocalPool(place, options.timeout, options.jobs)


def ray_pool(options: SweepOptions, local: LocalPool, cargo: Cargo) -> Pool:
    """It takes the place of the local workers, which have listed the suites."""
    from trnlab.execution.cluster import RayPool

    assert options.ray
    local.close()
    return RayPool(options.ray, cargo, options.timeout, options.jobs)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """What the store and the outputs cannot write is explained where it happens, so the rest concerns this folder."""
    try:
        with tempfile.TemporaryDirectory(prefix="trnlab-") as folder:
            yield Path(folder)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UnfitEnvironmentError(
            f"the temporary folder {tempfile.gettempdir()} is full: make room, or set TMPDIR to another"
        ) from None
