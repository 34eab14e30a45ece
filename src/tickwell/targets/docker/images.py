"""Pulling images, and keeping one team's private image from the other teams.

An engine has one cache, and runs anything in it for anyone. So an image that came with
credentials is *guarded*: a team may run it only once it has pulled it itself. The record is in
the engine, where every worker sees it and restarts do not lose it:

- a tag on the image for each team that has pulled it, which lasts as long as the image;
- an empty volume that stands from before a pull with credentials until that tag is set, in case
  the worker dies between the two.
"""

import re
from contextlib import suppress
from dataclasses import dataclass

from aiodocker import Docker, DockerError

from tickwell.model.ids import stable_hash
from tickwell.targets.docker.errors import asking_engine
from tickwell.targets.process import ProcessFailed
from tickwell.targets.runtime import INSTALLATION, ContainerSpec

# No registry can have this host, so no job can pull itself such a tag.
_GRANTS = "tickwell.invalid/"
_PULLING = "tickwell/pulling"
_OPEN_BEFORE = "tickwell/open-before"
_REFUSED = re.compile(r"unauthorized|authentication required|no basic auth|denied", re.IGNORECASE)
_ABSENT = re.compile(r"not found|manifest unknown", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Cached:
    image_id: str
    granted: set[str]
    guarded: bool


async def obtain_image(docker: Docker, spec: ContainerSpec) -> str:
    """The id of the image to run, pulled if the policy or its guard asks for that."""
    async with asking_engine(f"get the image {spec.image}", within_s=None):
        cached = await _look_up(docker, spec.image)
        if (
            spec.pull != "always"
            and cached
            and (not cached.guarded or _grant(spec) in cached.granted)
        ):
            return cached.image_id
        if spec.pull == "never":
            raise ProcessFailed(
                f"the image {spec.image} is not on this worker for this team, and pull is 'never'"
            )
        open_before = cached.image_id if cached and not cached.guarded else ""
        if spec.login:
            return await _pull_guarded(docker, spec, open_before)
        return await _pull(docker, spec)


async def _pull_guarded(docker: Docker, spec: ContainerSpec, open_before: str) -> str:
    marker = await docker.volumes.create(  # type: ignore[no-untyped-call]
        {
            "Name": f"tickwell-pulling-{stable_hash(_grant(spec), spec.image):016x}",
            "Labels": {_PULLING: spec.image, _OPEN_BEFORE: open_before},
        }
    )
    try:
        image_id = await _pull(docker, spec, open_before)
    except ProcessFailed:  # Nothing came. After any other error the image may yet arrive.
        with suppress(DockerError):
            await marker.delete()
        raise
    with suppress(DockerError):  # Two runs of one team share the marker.
        await marker.delete()
    return image_id


async def _pull(docker: Docker, spec: ContainerSpec, open_before: str = "") -> str:
    name, auth = spec.image, None
    if spec.login:
        auth = {"username": spec.login.username, "password": spec.login.password}
        name = f"{spec.registry}/{name.removeprefix(spec.registry + '/')}"
    try:
        async for _ in docker.images.pull(name, auth=auth, stream=True):
            pass
    except DockerError as error:
        raise ProcessFailed(_explain(spec, error.message)) from None
    if (pulled := await _look_up(docker, spec.image)) is None:
        raise ProcessFailed(f"the pull of {spec.image} broke off")
    if pulled.guarded or (spec.login and pulled.image_id != open_before):
        await docker.images.tag(pulled.image_id, _grant(spec), tag=pulled.image_id[-64:])
    return pulled.image_id


async def _look_up(docker: Docker, name: str) -> _Cached | None:
    if (image_id := await _id_of(docker, name)) is None:
        return None
    # A pull sets its tag and then drops its marker, so only this order cannot miss both.
    markers = await docker.volumes.list(filters={"label": [_PULLING]})  # type: ignore[no-untyped-call]
    tags = (await docker.images.inspect(image_id))["RepoTags"] or []
    granted = {tag.partition(":")[0] for tag in tags if tag.startswith(_GRANTS)}
    arriving = [
        await _id_of(docker, marker["Labels"][_PULLING])
        for marker in markers["Volumes"] or []
        if marker["Labels"][_OPEN_BEFORE] != image_id
    ]
    return _Cached(image_id, granted, guarded=bool(granted) or image_id in arriving)


async def _id_of(docker: Docker, name: str) -> str | None:
    try:
        return str((await docker.images.inspect(name))["Id"])
    except DockerError as error:
        if error.status in (400, 404):  # Malformed or absent: a pull will say which.
            return None
        raise


def _grant(spec: ContainerSpec) -> str:
    return f"{_GRANTS}{stable_hash(spec.labels[INSTALLATION]):016x}/team-{spec.team.team_id}"


def _explain(spec: ContainerSpec, answer: str) -> str:
    if _REFUSED.search(answer):
        cause = (
            "the registry refused the credentials in registry_secret, or has no such image"
            if spec.login
            else "it does not exist, or needs credentials in a registry_secret"
        )
    elif _ABSENT.search(answer):
        cause = "the registry has no such image"
    else:
        return f"cannot pull {spec.image}: {answer}"
    return f"cannot pull {spec.image}: {cause} ({answer})"
