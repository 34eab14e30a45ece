"""What a Pod's status means for its attempt."""

from dataclasses import dataclass
from typing import Any

from tickwell.targets.kubernetes.manifests import CONTAINER, Manifest
from tickwell.targets.process import Exit, ProcessFailed

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable"}
_START_FAILURES = {
    "ContainerCannotRun",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
}


@dataclass(frozen=True, slots=True)
class Progress:
    waiting_for: str | None = None
    """Set until the container has started."""
    exit: Exit | None = None


def progress_of(pod: Manifest) -> Progress:
    """Raises ProcessFailed if the container will never give an exit code of its own."""
    status = pod["status"]
    ours = (each for each in status.get("containerStatuses", []) if each["name"] == CONTAINER)
    state: dict[str, Any] = next((each["state"] for each in ours), {})
    ended = state.get("terminated")
    detail = ended or state.get("waiting") or {}
    reason = detail.get("reason")
    message = detail.get("message") or reason

    if reason in _PULL_FAILURES:
        raise ProcessFailed(f"cannot pull {pod['spec']['containers'][0]['image']}: {message}")
    if reason in _START_FAILURES:
        raise ProcessFailed(f"cannot start the container: {message}")
    if ended and ended["exitCode"] == 0:
        return Progress(exit=Exit(0))
    if status.get("phase") == "Failed" and (status.get("reason") or not ended):
        why = ": ".join(filter(None, (status.get("reason"), status.get("message"))))
        raise ProcessFailed(f"Kubernetes ended the Pod: {why or 'it gave no reason'}")
    if ended:
        return Progress(exit=Exit(ended["exitCode"], oom_killed=reason == "OOMKilled"))
    if "running" in state:
        return Progress()
    # Not a failure yet: a cluster that scales adds a node for just such a Pod.
    for condition in status.get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            return Progress(f"a node that can take the Pod ({condition.get('message')})")
    if pod["spec"].get("nodeName"):
        return Progress("the node to pull the image and start the Pod")
    return Progress("Kubernetes to schedule the Pod")
