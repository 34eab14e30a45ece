"""The container runtime that runs each attempt as a Pod."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress

from aiohttp import ClientError

from tickwell.loops import wait
from tickwell.targets.kubernetes.api import Api, Unreachable
from tickwell.targets.kubernetes.manifests import DEFAULT_NAMESPACE, pod_manifest, secret_manifests
from tickwell.targets.kubernetes.status import Progress, progress_of
from tickwell.targets.output import note
from tickwell.targets.process import Exit, Process, ProcessFailed
from tickwell.targets.runtime import ContainerSpec, Found

_POLL_S = 1
_SEAM = note("the log broke off here; lines may repeat or be missing")


class KubernetesRuntime:
    sweep_every_s: float = 10

    def __init__(self, api: Api) -> None:
        self._api = api

    def container(self, spec: ContainerSpec) -> Process:
        if spec.pull == "never":
            raise ProcessFailed(
                "pull cannot be 'never' on Kubernetes: only the registry can tell whether an "
                "image on a node is this team's to run"
            )
        return _Pod(self._api, spec)

    async def find(self, labels: Mapping[str, str]) -> list[Found]:
        pods = await self._api.list_pods(",".join(f"{k}={v}" for k, v in labels.items()))
        return [
            Found(f"{pod['namespace']}/{pod['name']}", pod["labels"], "deletionTimestamp" in pod)
            for pod in (each["metadata"] for each in pods)
        ]

    async def destroy(self, container: Found) -> None:
        namespace, name = container.address.split("/")
        await self._api.delete_pod(namespace, name, grace_s=1)
        await self._api.pod_vanishes(namespace, name, grace_s=1)

    async def close(self) -> None:
        await self._api.close()


class _Pod:
    def __init__(self, api: Api, spec: ContainerSpec) -> None:
        self.waiting_for: str | None = None
        self._api, self._spec, self._name = api, spec, spec.name
        self._namespace = spec.team.kubernetes_namespace or DEFAULT_NAMESPACE
        self._created = False
        self._exited = False
        self._over = asyncio.Event()

    async def start(self) -> None:
        # A Pod whose creation is cut short stays behind its gate, unstarted, until it is swept.
        self.waiting_for = "Kubernetes to accept the Pod"
        pod = await self._api.create_pod(self._namespace, pod_manifest(self._spec))
        self._created = True
        for secret in secret_manifests(self._spec, pod["metadata"]["uid"]):
            await self._api.create_secret(self._namespace, secret)
        await self._api.release_pod(self._namespace, self._name)
        await self._until(lambda progress: progress.waiting_for is None)

    async def output(self) -> AsyncIterator[bytes]:
        """Follows the log, and takes it up again when a proxy or the node drops the stream."""
        heard_at: float | None = None
        resume: dict[str, int] = {}
        reached_end = False
        while True:
            last_try = self._over.is_set()
            heard = False
            try:
                async with await self._api.follow_log(self._namespace, self._name, resume) as log:
                    if resume and not reached_end:
                        yield _SEAM
                    async for data in log.content.iter_any():
                        yield _SEAM + data if resume and reached_end else data
                        heard, heard_at, reached_end = True, time.monotonic(), False
            except (ProcessFailed, ClientError) as error:
                if last_try and not reached_end:
                    yield note(f"the end of the log may be missing: {error}")
            else:
                reached_end = True
            if last_try:
                return
            if not (heard and reached_end):
                await wait(self._over, _POLL_S)
            if heard_at is not None:
                # A stream ends in the same way whether the container exited or the node hung up.
                # Asking for new lines only is right in both cases.
                since_s = math.ceil(time.monotonic() - heard_at)
                resume = {"tail_lines": 0} if reached_end else {"since_seconds": since_s}

    async def wait(self) -> Exit:
        ending = (await self._until(lambda progress: progress.exit is not None)).exit
        assert ending
        self._exited = True
        return ending

    async def end(self, grace_s: int) -> None:
        try:
            if self._created and not self._exited:
                await self._api.delete_pod(self._namespace, self._name, grace_s)
                if not await self._api.pod_vanishes(self._namespace, self._name, grace_s):
                    raise ProcessFailed("the node has not confirmed that the Pod is gone")
        finally:
            self._over.set()

    async def remove(self) -> None:
        if self._exited:  # Kept until now for its log.
            await self._api.delete_pod(self._namespace, self._name, grace_s=1)

    async def _until(self, reached: Callable[[Progress], bool]) -> Progress:
        pause_s = 0.05
        while True:
            with suppress(Unreachable):  # The Pod runs on while the API server is away.
                if (pod := await self._api.read_pod(self._namespace, self._name)) is None:
                    raise ProcessFailed("the Pod was deleted from outside, or evicted")
                progress = progress_of(pod)
                self.waiting_for = progress.waiting_for
                if reached(progress):
                    return progress
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _POLL_S)
