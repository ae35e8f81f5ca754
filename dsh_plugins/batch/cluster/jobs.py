"""Runs jobs on a Dask cluster. Each carries all that it needs, except keys and settings."""

import contextlib
import logging
import math
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import trio

from dsh_core import launch_from
from dsh_core.tasks import open_nursery
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch
from dsh_plugins.batch.cluster import archives
from dsh_plugins.batch.cluster.budget import Claims, Limits, WorkerBudget
from dsh_plugins.batch.copies import snapshots
from dsh_plugins.batch.copies.snapshots import Origin
from dsh_plugins.batch.job import Host, Job, Result, failure, new_partial_folder, result_of, run_job
from dsh_plugins.kit.extras import install_advice

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.2


class Cluster:
    """A connection to a Dask scheduler. Workers send their messages under `topic`."""

    def __init__(self, client: Any, topic: str, limits: Limits) -> None:
        self._client, self._topic, self._limits = client, topic, limits
        self._waiters = trio.CapacityLimiter(math.inf)
        self._archives: dict[Path, archives.PackedOrigin] = {}
        self._packing = trio.Lock()
        self.threads: int = sum(client.nthreads().values())

    async def run(self, job: Job, files: Mapping[Path, bytes], results: Path) -> Result:
        """Run a job on a worker. If that one dies, Dask runs the job again on another."""
        from distributed import KilledWorker

        if isinstance(job.source, Origin):
            job = job._replace(source=await self._archive(job.source))
        key = f"dsh-{os.urandom(8).hex()}"
        future = None
        try:
            future = self._client.submit(_RemoteJob(job, files, self._topic, self._limits), key=key)
            fields, archive = await trio.to_thread.run_sync(
                future.result, abandon_on_cancel=True, limiter=self._waiters
            )
        except KilledWorker:
            summary = failure("every worker that tried to run it died.", "WORKER_DIED")
            return result_of(job, summary, 0)
        except DshError:
            raise
        except Exception as error:
            advice = "Check that the cluster is up, and that its workers have this version of dsh."
            raise DshError(f"the cluster failed: {error!r}. {advice}") from error
        finally:
            if future:
                future.release()
        try:
            folder = new_partial_folder(results)
            await trio.to_thread.run_sync(archives.unpack, archive, folder)
        except OSError as error:
            raise DshError(f"{results} cannot be written: {error.strerror}.") from error
        return Result(fields, folder)

    async def _archive(self, origin: Origin) -> archives.PackedOrigin:
        async with self._packing:
            if origin.top not in self._archives:  # only one is kept, to bound the memory
                self._archives = {origin.top: await archives.pack_origin(origin)}
            return self._archives[origin.top]


@contextlib.asynccontextmanager
async def connect(
    address: str, claims: Claims, on_notice: Callable[[str], object]
) -> AsyncIterator[Cluster]:
    """Connect to a scheduler for the block, and answer its workers' claims on the budget."""
    try:
        from distributed import Client
    except ImportError as error:
        advice = install_advice("dask")
        raise ConfigError(f"--scheduler needs Dask, here and on the workers. {advice}") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # dsh reports failures itself
    token, topic = trio.lowlevel.current_trio_token(), f"dsh-{os.urandom(8).hex()}"

    def receive(event: tuple[float, Json]) -> None:
        if notice := event[1].get("notice"):
            token.run_sync_soon(on_notice, notice)
        else:
            token.run_sync_soon(claims.receive, event[1])

    def start() -> tuple[Any, Cluster]:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        client.subscribe_topic(topic, receive)
        return client, Cluster(client, topic, claims.limits)

    try:
        client, cluster = await trio.to_thread.run_sync(start, abandon_on_cancel=True)
    except (OSError, ValueError, TypeError) as error:
        advice = "Start one with `dask scheduler`, and give its address as tcp://HOST:PORT."
        raise ConfigError(f"no Dask scheduler answers at {address} ({error}). {advice}") from error
    try:
        if not cluster.threads:
            on_notice(f"{address} has no worker yet. The tasks wait for one.")
        async with open_nursery() as nursery:
            nursery.start_soon(claims.grant_in_turn, client)
            yield cluster
            nursery.cancel_scope.cancel()
    finally:
        with trio.move_on_after(_CONNECT_SECONDS, shield=True):
            await trio.to_thread.run_sync(client.close, abandon_on_cancel=True)


class _RemoteJob:
    """What a worker calls. As one object it is opaque to Dask, which looks into tuples."""

    def __init__(self, job: Job, files: Mapping[Path, bytes], topic: str, limits: Limits) -> None:
        self._job, self._files, self._topic, self._limits = job, files, topic, limits

    def __call__(self) -> tuple[Json, bytes]:
        common = snapshots.common_folder(os.environ)  # which no agent can read
        with (
            tempfile.TemporaryDirectory(prefix="dsh-patches-") as root,
            tempfile.TemporaryDirectory(prefix="results-", dir=common) as results,
        ):
            # Under one root, the paths by which they name each other still hold.
            for path, content in self._files.items():
                copy = Path(root, *path.parts[1:])
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
            patches = [Path(root, *path.parts[1:]) for path in self._job.plugins.patches]
            job = self._job._replace(plugins=self._job.plugins._replace(patches=patches))
            result = trio.run(self._run, job, launch_from(cwd=Path(root)), Path(results))
            return result.fields, archives.pack(result.folder or Path(results))

    async def _run(self, job: Job, launch: Launch, results: Path) -> Result:
        from distributed import Reschedule, get_worker

        worker = get_worker()
        key = worker.get_current_task()

        def send(message: Json) -> None:
            worker.log_event(self._topic, {"worker": worker.address, **message})

        async def stop_when_unwanted() -> None:
            """Cancel the job once the batch has, since Dask stops no thread that is running."""
            while (task := worker.state.tasks.get(key)) and task.state != "cancelled":
                await trio.sleep(_POLL_SECONDS)
            nursery.cancel_scope.cancel()

        async with open_nursery() as nursery:
            nursery.start_soon(stop_when_unwanted)
            host = Host(
                launch,
                lambda text: send({"notice": text}),
                results,
                budget_for=lambda ctx: WorkerBudget(ctx, self._limits, send).budget,
                max_result_bytes=archives.MAX_BYTES,
            )
            result = await run_job(job, host)
            nursery.cancel_scope.cancel()
            return result
        raise Reschedule  # in case the scheduler has come to want it again
