"""A CronJob's pod as a container target, and what of it cannot come along."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from tickwell.importers.manifest import Part
from tickwell.model.target import SECRET_REFERENCE

_VARIABLE = re.compile(r"\$\$|\$\(([^()]+)\)")
_PULL = {"Always": "always", "IfNotPresent": "missing", "Never": "never"}

# What a cluster fills in by itself, or needs only for its own bookkeeping.
_IMMATERIAL = {
    *("successfuljobshistorylimit", "failedjobshistorylimit", "ttlsecondsafterfinished"),
    *("restartpolicy", "dnspolicy", "schedulername", "terminationgraceperiodseconds"),
    *("terminationmessagepath", "terminationmessagepolicy", "enableservicelinks"),
    *("automountserviceaccounttoken", "completionmode", "podreplacementpolicy", "metadata"),
    *("name", "ports", "requests", "readinessprobe"),
}
# Without these the job still does its work. Anything in neither set is taken to be needed.
_DISPENSABLE = {
    *("nodeselector", "affinity", "tolerations", "topologyspreadconstraints", "priority"),
    *("priorityclassname", "preemptionpolicy", "podfailurepolicy", "livenessprobe"),
    *("startupprobe", "ephemeral-storage", "tty", "stdin", "allowprivilegeescalation"),
    *("readonlyrootfilesystem", "runasnonroot", "seccompprofile", "drop"),
}


@dataclass
class Losses:
    """What one job leaves behind, by line."""

    needed: list[tuple[int, str]] = field(default_factory=list)
    notes: list[tuple[int, str]] = field(default_factory=list)

    def add_unread(self, *parts: Part) -> None:
        for part in parts:
            for key, node in part.unread():
                if key.lower() in _DISPENSABLE:
                    self.notes.append((node.line, f"{key} is not carried over"))
                elif key.lower() not in _IMMATERIAL:
                    names = [item.get("name").as_text() for item in node.items]
                    listed = ", ".join(name for name in names if isinstance(name, str))
                    self.needed.append((node.line, f"{key} ({listed})" if listed else key))


def container_target(pod: Part, losses: Losses) -> dict[str, Any]:
    containers = pod.parts("containers")
    if not containers:
        pod.refuse("containers", "is missing from jobTemplate.spec.template.spec")
        return {}
    container, *sidecars = containers
    for sidecar in sidecars:
        losses.needed.append((sidecar.node.line, f"the sidecar container {sidecar.text('name')}"))
    for key in ("serviceAccountName", "serviceAccount"):
        if (account := pod.text(key)) not in ("", "default"):
            losses.needed.append((pod.line_of(key), f"the service account {account} ({key})"))

    image = container.text("image", required=True)
    env = _env(container, losses)
    resources = container.part("resources")
    limits = resources.part("limits")
    memory, cpus = limits.quantity("memory"), limits.quantity("cpu")
    pull = container.choice("imagePullPolicy", _PULL) or _default_pull(image)
    target = {
        "type": "container",
        "image": image,
        "entrypoint": _words(container, "command", env, losses),
        "command": _words(container, "args", env, losses),
        "env": env,
        "memory_mb": memory and math.ceil(memory / 2**20),
        "cpus": cpus and float(cpus),
        "pull": None if pull == "missing" else pull,
        "registry_secret": _registry_secret(pod, losses),
    }
    contexts = [pod.part("securityContext"), container.part("securityContext")]
    capabilities = contexts[1].part("capabilities")
    losses.add_unread(pod, container, resources, limits, *contexts, capabilities)
    return {key: value for key, value in target.items() if value}


def _default_pull(image: str) -> str:
    name = image.rpartition("/")[2]
    return "always" if ":" not in name or name.endswith(":latest") else "missing"


def _env(container: Part, losses: Losses) -> dict[str, str]:
    env: dict[str, str] = {}
    for variable in container.parts("env"):
        name, origin = variable.text("name", required=True), variable.part("valueFrom")
        reference = origin.part("secretKeyRef")
        if not reference.node.is_null:
            parts = (reference.text(key, required=True) for key in ("name", "key"))
            secret = _secret_name(".".join(parts))
            env[name] = f"${{secrets.{secret}}}"
            note = f"{name} needs a secret: tickwell secrets set {secret}"
            losses.notes.append((variable.node.line, note))
        elif kinds := ", ".join(origin.node.fields):
            losses.needed.append((variable.node.line, f"the variable {name} ({kinds})"))
        else:
            env[name] = _expand(variable.text("value"), env)
        losses.add_unread(variable)
    return env


def _words(container: Part, key: str, env: dict[str, str], losses: Losses) -> list[str]:
    words = container.words(key)
    public = {name: value for name, value in env.items() if not SECRET_REFERENCE.search(value)}
    for name in sorted({name for word in words for name in _VARIABLE.findall(word)}):
        if name in env and name not in public:
            lost = f"$({name}) in {key}, as secrets are only filled into env"
            losses.needed.append((container.line_of(key), lost))
    return [_expand(word, public) for word in words]


def _expand(text: str, env: dict[str, str]) -> str:
    """Fill in $(NAME) as the kubelet would have, since no one will do it later."""
    return _VARIABLE.sub(lambda match: env.get(match[1], match[0]) if match[1] else "$", text)


def _registry_secret(pod: Part, losses: Losses) -> str | None:
    names = [secret.text("name", required=True) for secret in pod.parts("imagePullSecrets")]
    if not names:
        return None
    line, secret = pod.line_of("imagePullSecrets"), _secret_name(names[0])
    note = f"the pull needs a secret that holds user:password: tickwell secrets set {secret}"
    losses.notes.append((line, note))
    if others := ", ".join(names[1:]):
        losses.notes.append((line, f"of imagePullSecrets only the first is kept, not {others}"))
    return secret


def _secret_name(name: str) -> str:
    return f"_{name}" if name[:1].isdigit() else name
