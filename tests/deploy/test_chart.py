"""The Helm chart, as Helm renders it and a real API server judges it."""

import subprocess
import tomllib

import pytest
import yaml

from scripts.manifests import CHART, DEPLOY
from tests.support.programs import require
from tickwell.cli.main import load_command
from tickwell.local.roles import AFTER_DRAIN_S
from tickwell.settings import load_settings

LEAST = {
    "image": {"repository": "registry.example.com:5000/tickwell"},
    "settings": {
        "TICKWELL_PUBLIC_URL": "https://cron.example.com",
        "TICKWELL_LOG_STORE": "s3://logs",
    },
}
SCALED = {"autoscaling": {"enabled": True, "prometheus": "http://prometheus:9090"}}


@pytest.fixture
def helm(tmp_path):
    def run(*command, **values):
        files = {tmp_path / "least.yaml": LEAST, tmp_path / "values.yaml": values}
        for path, content in files.items():
            path.write_text(yaml.safe_dump(content))
        options = ["--namespace=tickwell", *(f"--values={path}" for path in files)]
        return subprocess.run(
            [require("helm"), *command, CHART, *options],
            env={"HOME": str(tmp_path)},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def render(helm):
    def objects(**values):
        done = helm("template", "cron", **values)
        assert (done.returncode, done.stderr) == (0, "")
        found = filter(None, yaml.safe_load_all(done.stdout))
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in found}

    return objects


def pod_of(owner):
    return owner["spec"]["template"]["spec"]


def container_of(owner):
    return pod_of(owner)["containers"][0]


def env_of(owner):
    return {each["name"]: each.get("value") for each in container_of(owner).get("env", [])}


def secrets_of(owner):
    container = container_of(owner)
    sources = container.get("envFrom", []) + [e.get("valueFrom", {}) for e in container["env"]]
    kinds = ("secretRef", "secretKeyRef")
    return {source[kind]["name"] for source in sources for kind in kinds if kind in source}


def test_helm_finds_nothing_wrong_with_the_chart(helm):
    done = helm("lint", "--strict")

    assert done.returncode == 0, done.stdout


def test_the_chart_and_the_manifests_name_this_release():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (image,) = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["images"]

    assert chart["version"] == chart["appVersion"] == image["newTag"] == version


def test_the_api_server_accepts_every_option_under_the_restricted_standard(render, kubectl):
    objects = render(
        image={"digest": f"sha256:{'0' * 64}", "pullSecrets": ["registry"]},
        pods={"labels": {"team": "platform"}, "tolerations": [{"operator": "Exists"}]},
        api={"autoscaling": {"enabled": True}},
        ingress={"enabled": True, "className": "nginx", "tlsSecret": "certificate"},
        pools={"Big_GPU": {"nodeSelector": {"accelerator": "a100"}}},
        agent={"enabled": True},
    )
    kubectl("create", "serviceaccount", "cron-worker", "--namespace=tickwell")
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": each["metadata"], "spec": pod_of(each)}
        for each in objects.values()
        if "template" in each.get("spec", {})
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": [*objects.values(), *pods]}

    output = kubectl("apply", "--server-side", "--dry-run=server", "-f-", input=everything)

    for role in ("migrate", "api", "scheduler", "worker", "worker-big-gpu", "agent"):
        assert f"pod/cron-{role} " in output
    assert "horizontalpodautoscaler.autoscaling/cron-api " in output
    assert objects["Ingress/cron-api"]["spec"]["rules"][0]["host"] == "cron.example.com"


def test_each_role_gets_a_command_and_settings_that_it_accepts(render, monkeypatch):
    objects = render(
        settings={"TICKWELL_RATE_LIMIT": 10**6, "TICKWELL_EGRESS_ALLOW": ["10.0.0.0/8", "::1"]},
        pools={"gpu": {"slots": 3, "allowCommands": True}},
    )

    for role in ("api", "scheduler", "worker", "worker-gpu"):
        owner = objects[f"Deployment/cron-{role}"]
        name, *flags = container_of(owner)["args"]
        for variable, value in env_of(owner).items():
            monkeypatch.setenv(variable, value or "")
        parsed, settings = load_command(name).make_context(name, flags).params, load_settings()
        assert (settings.rate_limit, len(settings.egress_allow)) == (10**6, 2)
    assert (parsed["pool"], parsed["slots"], parsed["allow_commands"]) == ("gpu", 3, True)


def test_kubernetes_is_kept_from_expanding_a_setting(render):
    objects = render(settings={"NOTE": "$(TICKWELL_SECRET_KEY)"})

    assert env_of(objects["Deployment/cron-api"])["NOTE"] == "$$(TICKWELL_SECRET_KEY)"


def test_each_role_gets_only_the_secrets_meant_for_it(render):
    def whole(name):
        return {"envFrom": [{"secretRef": {"name": name}}]}

    objects = render(**whole("proxy"), api=whole("sign-in"), agent={"enabled": True} | whole("own"))

    for owner in ("Job/cron-migrate", "Deployment/cron-scheduler", "Deployment/cron-worker"):
        assert secrets_of(objects[owner]) == {"tickwell", "proxy"}
    api = {"tickwell", "proxy", "sign-in", "tickwell-admin"}
    assert secrets_of(objects["Deployment/cron-api"]) == api
    assert secrets_of(objects["Deployment/cron-agent"]) == {"tickwell-agent", "own"}


def test_an_agent_can_be_installed_alone_and_opens_no_port(render):
    agent = {"enabled": True, "url": "https://cron.example.com", "slots": 4, "allowCommands": True}

    objects = render(server=False, settings=None, agent=agent)

    assert objects.keys() == {"Deployment/cron-agent", "PodDisruptionBudget/cron-agent"}
    container = container_of(objects["Deployment/cron-agent"])
    assert container["args"] == ["agent", "--slots", "4", "--allow-commands"]
    assert "ports" not in container
    assert env_of(objects["Deployment/cron-agent"])["TICKWELL_URL"] == agent["url"]


def test_a_pool_is_merged_over_the_worker_even_with_false_and_zero(render):
    off = {"replicas": 0, "allowCommands": False, "autoscaling": {"enabled": False}}

    objects = render(worker=SCALED | {"allowCommands": True}, pools={"off": off, "same": {}})

    assert container_of(objects["Deployment/cron-worker-off"])["args"][1:] == ["--pool", "off"]
    assert objects["Deployment/cron-worker-off"]["spec"]["replicas"] == 0
    assert "ScaledObject/cron-worker-off" not in objects
    assert "--allow-commands" in container_of(objects["Deployment/cron-worker-same"])["args"]
    assert "replicas" not in objects["Deployment/cron-worker-same"]["spec"]
    (trigger,) = objects["ScaledObject/cron-worker-same"]["spec"]["triggers"]
    assert trigger["metadata"]["query"] == 'max(tickwell_workers_wanted{pool="same"})'


def test_the_grace_period_follows_the_drain(render):
    objects = render(
        settings={"TICKWELL_DRAIN_S": 600},
        pools={"quick": {"settings": {"TICKWELL_DRAIN_S": "0.5"}}},
        agent={"enabled": True},
    )

    for role, drain_s in {"worker": 600, "worker-quick": 1, "agent": 25}.items():
        pod = pod_of(objects[f"Deployment/cron-{role}"])
        assert pod["terminationGracePeriodSeconds"] == drain_s + AFTER_DRAIN_S


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "Set image.repository"),
        ({"image": {"repository": "tickwell:1.0"}}, "repository"),
        ({"settings": {"TICKWELL_PUBLIC_URL": ""}}, "Set settings.TICKWELL_PUBLIC_URL"),
        ({"settings": {"TICKWELL_LOG_STORE": "bucket"}}, "TICKWELL_LOG_STORE"),
        ({"settings": {"TICKWELL_PUBLIC_URL": "cron.example.com"}}, "TICKWELL_PUBLIC_URL"),
        ({"settings": {"TICKWELL_SECRET_KEY": "hunter2"}}, "TICKWELL_SECRET_KEY is secret"),
        ({"settings": {"TICKWELL_ETCD_URLS": ["http://me:hunter2@etcd"]}}, "URLS is secret"),
        ({"settings": {"TICKWELL_HEARTBEAT_URL": "https://hc.test/hunter2"}}, "URL is secret"),
        ({"workers": {"replicas": 3}}, "workers"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"pods": {"securityContext": {"runAsUser": 0}}}, "runAsUser"),
        ({"worker": {"autoscaling": {"enabled": True}}}, "autoscaling.prometheus"),
        ({"api": {"autoscaling": {"enabled": True, "minReplicas": 11}}}, "above maxReplicas"),
        ({"pools": {"a.b": {}, "a_b": {}}}, "would have one name"),
        ({"pools": {"a" * 60: {}}}, "longer than 63"),
        ({"containerJobs": {"namespaces": {"tickwell": {}}}}, "another namespace"),
        ({"server": False}, "nothing to install"),
        ({"server": False, "agent": {"enabled": True}}, "set agent.url"),
    ],
)
def test_wrong_values_are_refused_with_the_cause(helm, values, cause):
    done = helm("template", "cron", **values)

    assert done.returncode != 0
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
