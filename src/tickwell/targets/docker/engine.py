"""The container runtime that speaks the Docker Engine API."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

from aiodocker import Docker
from aiodocker.containers import DockerContainer
from aiodocker.utils import clean_filters

from tickwell.targets.docker.errors import ANSWER_S, asking_engine
from tickwell.targets.docker.images import obtain_image
from tickwell.targets.process import Exit, Process, ProcessFailed
from tickwell.targets.runtime import ContainerSpec, Found

MAX_PROCESSES = 4096

_GONE, _BEING_REMOVED = 404, 409


class DockerRuntime:
    sweep_every_s: float = 2

    def __init__(self, url: str, network: str) -> None:
        self._url = url
        self._network = network
        self._docker = Docker(url)

    def container(self, spec: ContainerSpec) -> Process:
        # A client of its own: each container holds two connections, and a client allows 100.
        return _Container(self._url, self._docker.api_version, self._network, spec)

    async def find(self, labels: Mapping[str, str]) -> list[Found]:
        wanted = clean_filters({"label": [f"{name}={value}" for name, value in labels.items()]})
        try:
            async with asking_engine("list containers"):
                found = await self._docker.containers.list(all=True, filters=wanted)
        except ProcessFailed:
            self._docker.api_version = "auto"  # An upgraded engine may have dropped the old one.
            raise
        return [Found(each.id, each["Labels"], each["State"] == "removing") for each in found]

    async def destroy(self, container: Found) -> None:
        await _remove(self._docker.containers.container(container.address))

    async def close(self) -> None:
        await self._docker.close()


class _Container:
    def __init__(self, url: str, api_version: str, network: str, spec: ContainerSpec) -> None:
        self.waiting_for: str | None = None
        self._url, self._api_version, self._network, self._spec = url, api_version, network, spec
        self._connections = AsyncExitStack()
        self._container: DockerContainer | None = None
        self._exited = False

    async def start(self) -> None:
        docker = Docker(self._url, api_version=self._api_version)
        self._connections.push_async_callback(docker.close)
        self.waiting_for = f"the pull of {self._spec.image}"
        image_id = await obtain_image(docker, self._spec)
        self.waiting_for = "the Docker engine to start the container"
        async with asking_engine("start the container", within_s=None):
            # Known by name before it exists, so that a create that is cut short is undone too.
            self._container = docker.containers.container(self._spec.name)
            await docker.containers.create(self._config(image_id), name=self._spec.name)
            self._stream = self._container.attach(stdout=True, stderr=True)
            await self._connections.enter_async_context(self._stream)  # type: ignore[arg-type]
            await self._container.start()
        self.waiting_for = None

    async def output(self) -> AsyncIterator[bytes]:
        while message := await self._stream.read_out():
            yield message.data

    async def wait(self) -> Exit:
        assert self._container
        async with asking_engine("follow the container", within_s=None):
            code = (await self._container.wait())["StatusCode"]
        self._exited = True
        oom_killed = False
        with suppress(ProcessFailed):  # The exit code stands without it.
            async with asking_engine("inspect the container"):
                oom_killed = (await self._container.show())["State"]["OOMKilled"]
        return Exit(code, oom_killed)

    async def end(self, grace_s: int) -> None:
        if self._container and not self._exited:
            async with asking_engine(
                "stop the container", within_s=grace_s + ANSWER_S, ignore=(_GONE,)
            ):
                await self._container.stop(t=grace_s)

    async def remove(self) -> None:
        async with self._connections:
            if self._container:
                await _remove(self._container)

    def _config(self, image_id: str) -> dict[str, Any]:
        spec = self._spec
        memory = (spec.memory_mb or 0) << 20
        return {
            "Image": image_id,  # Not the name, which could by now mean another team's image.
            "Entrypoint": [""] if spec.entrypoint == [] else spec.entrypoint,
            "Cmd": spec.command,
            "Env": [f"{name}={value}" for name, value in spec.env.items()],
            "Labels": spec.labels,
            "HostConfig": {
                "Init": True,  # As PID 1, most programs would ignore TERM.
                "NetworkMode": self._network,
                "Memory": memory,
                "MemorySwap": memory,
                "NanoCpus": round((spec.cpus or 0) * 1e9),
                "PidsLimit": MAX_PROCESSES,
                "CapDrop": ["NET_RAW", "MKNOD"],
                "SecurityOpt": ["no-new-privileges"],
                # The engine's own copy of the output would be unmasked and unbounded.
                "LogConfig": {"Type": "none"},
            },
        }


async def _remove(container: DockerContainer) -> None:
    async with asking_engine("remove the container", ignore=(_GONE,)):
        async with asking_engine("remove the container", ignore=(_GONE, _BEING_REMOVED)):
            await container.delete(force=True, v=True)
            return
        await container.wait(condition="not-running")  # Whoever is removing it kills it first.
