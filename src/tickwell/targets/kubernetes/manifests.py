"""The Pod and the Secrets that stand for one attempt."""

import base64
import json
import math
from typing import Any

from tickwell.targets.runtime import ContainerSpec

CONTAINER = "job"
GATE = "tickwell/secrets"
DEFAULT_NAMESPACE = "tickwell-jobs"

Manifest = dict[str, Any]


def pod_manifest(spec: ContainerSpec) -> Manifest:
    """A Pod that is held back from scheduling until its Secrets exist."""
    limits = {}
    if spec.memory_mb:
        limits["memory"] = f"{spec.memory_mb}Mi"
    if spec.cpus:
        limits["cpu"] = f"{math.ceil(spec.cpus * 1000)}m"
    entrypoint, command = spec.entrypoint, spec.command
    if entrypoint == []:  # To Kubernetes, an empty one means the image's.
        entrypoint, command = command, []
    container = {
        "name": CONTAINER,
        "image": spec.image,
        # A node's cache serves any Pod. This makes the registry check each team's right to the
        # image; layers that the node has are not fetched again.
        "imagePullPolicy": "Always",
        "command": _literal(entrypoint),
        "args": _literal(command),
        "envFrom": [{"secretRef": {"name": f"{spec.name}-env"}}],
        "resources": {"limits": limits},
        "securityContext": {
            "privileged": False,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["NET_RAW", "MKNOD"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    account = spec.team.kubernetes_service_account
    return {
        "metadata": {"name": spec.name, "labels": spec.labels},
        "spec": {
            "containers": [container],
            "restartPolicy": "Never",
            # Ends the Pod even if no worker is left; late enough that a live one comes first.
            "activeDeadlineSeconds": math.ceil(spec.timeout_s) + 30,
            "schedulingGates": [{"name": GATE}],
            "imagePullSecrets": [{"name": f"{spec.name}-pull"}] if spec.login else [],
            "serviceAccountName": account or "default",
            "automountServiceAccountToken": account is not None,
            "enableServiceLinks": False,
        },
    }


def secret_manifests(spec: ContainerSpec, pod_uid: str) -> list[Manifest]:
    """Owned by the Pod, so Kubernetes deletes them with it and workers need never read one."""

    def secret(suffix: str, kind: str, data: dict[str, str]) -> Manifest:
        owner = {"apiVersion": "v1", "kind": "Pod", "name": spec.name, "uid": pod_uid}
        return {
            "metadata": {
                "name": f"{spec.name}-{suffix}",
                "labels": spec.labels,
                "ownerReferences": [owner],
            },
            "type": kind,
            "immutable": True,
            "stringData": data,
        }

    manifests = [secret("env", "Opaque", spec.env)]
    if spec.login:
        auth = base64.b64encode(f"{spec.login.username}:{spec.login.password}".encode()).decode()
        host = "index.docker.io" if spec.registry == "docker.io" else spec.registry
        config = {".dockerconfigjson": json.dumps({"auths": {host: {"auth": auth}}})}
        manifests.append(secret("pull", "kubernetes.io/dockerconfigjson", config))
    return manifests


def _literal(words: list[str] | None) -> list[str]:
    """Kubernetes would expand `$(NAME)` and shorten `$$`."""
    return [word.replace("$", "$$") for word in words or []]
