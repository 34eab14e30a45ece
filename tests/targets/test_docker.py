import asyncio
import socket
import time

import pytest
from aiodocker import DockerError
from aiodocker.containers import DockerContainer

from tests.support.docker import BUSYBOX, Engine, Registry
from tests.support.runners import Runners
from tests.support.waiting import eventually
from tickwell.model.errors import Misconfigured
from tickwell.model.team import Team
from tickwell.targets.docker.engine import DockerRuntime
from tickwell.targets.process import ProcessFailed

OTHER_TEAM = Team(2, "other")
LOGINS = {"right": Registry.LOGIN, "wrong": "robot:guess", "shapeless": "token"}


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        engine.start()
        yield engine


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("private"), private=True) as registry:
        yield registry


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("public"), private=False) as registry:
        yield registry


@pytest.fixture
async def runners(engine, tmp_path):
    async with Runners(tmp_path, docker_url=engine.url) as opened:
        await eventually(opened.by_kind["container"].available)
        yield opened
    engine.remove_containers()


def container(command=None, **fields):
    return {"type": "container", "image": BUSYBOX, "command": command, **fields}


def leave_behind(engine, *, token, run="run_x", job="job_x", installation="test", deadline=2**40):
    """A running container, as a killed worker leaves it."""
    facts = {
        "installation": installation,
        "job": job,
        "run": run,
        "token": token,
        "deadline": deadline,
    }
    config = {
        "Image": BUSYBOX,
        "Cmd": ["sleep", "600"],
        "Labels": {f"tickwell/{name}": str(value) for name, value in facts.items()},
        "HostConfig": {"NetworkMode": "none"},
    }
    made = engine.api.post("/containers/create", json=config).json()["Id"]
    engine.api.post(f"/containers/{made}/start").raise_for_status()
    return made


def ids(engine):
    return {each["Id"] for each in engine.containers()}


async def test_a_failed_container_is_removed_and_its_output_kept(runners, engine):
    line = r'printf "$TICKWELL_ATTEMPT $KEY \377\n" >&2; test "$KEY" = hunter2 && exit 3'
    target = container(line, env={"KEY": "${secrets.KEY}"})
    attempt = runners.start(target, secrets={"KEY": "hunter2"})
    result = await runners.result(attempt)
    assert (result.outcome, result.exit_code, result.oom_killed) == ("failed", 3, False)
    assert result.log == await runners.log(attempt) == b"1 *** \xff\n"
    assert engine.containers() == []


@pytest.mark.parametrize(
    ("target", "args", "printed"),
    [
        (container(), None, b"default\n"),
        (container(["a"], entrypoint=["echo", "entry"]), ["b", "$c"], b"entry a b $c\n"),
        (container("echo $TICKWELL_ARGS"), ["a", 1], b'["a", 1]\n'),
    ],
)
async def test_entrypoint_command_and_args_add_up(runners, target, args, printed):
    result = await runners.run(target, args=args)
    assert (result.outcome, result.log) == ("succeeded", printed)


async def test_a_flood_of_output_arrives_whole(runners):
    attempt = runners.start(container("head -c 30000000 /dev/zero; echo end"))
    await runners.result(attempt)
    assert await runners.log(attempt) == bytes(30_000_000) + b"end\n"


async def test_a_container_is_confined_limited_and_labelled(runners, engine):
    line = "grep NoNewPrivs /proc/self/status; sleep 600"
    attempt = runners.start(container(line, memory_mb=64, cpus=0.5))
    assert (await runners.printed(attempt)).split() == [b"NoNewPrivs:", b"1"]
    [found] = engine.containers()
    host = engine.api.get(f"/containers/{found['Id']}/json").json()["HostConfig"]
    assert (host["Privileged"], host["NetworkMode"], found["Mounts"]) == (False, "none", [])
    assert (host["Memory"], host["NanoCpus"]) == (64 << 20, 500_000_000)
    assert found["Labels"]["tickwell/run"] == attempt.run_id
    assert found["Labels"]["tickwell/token"] == str(attempt.fence_token)
    assert int(found["Labels"]["tickwell/deadline"]) > time.time()


async def test_containers_join_the_network_that_is_set(engine, tmp_path):
    """Another container's network stands in for a bridge, which would change this host."""
    neighbour = leave_behind(engine, token=1, installation="another")
    its_name = engine.api.get(f"/containers/{neighbour}/json").json()["Config"]["Hostname"]

    async def run(**settings):
        async with Runners(tmp_path, docker_url=engine.url, **settings) as runners:
            await eventually(runners.by_kind["container"].available)
            return await runners.run(container(["hostname"]))

    assert (await run(container_network=f"container:{neighbour}")).log.decode() == f"{its_name}\n"
    assert "network absent not found" in (await run(container_network="absent")).error
    engine.remove_containers()


async def test_in_local_mode_containers_get_dockers_default_network(engine, tmp_path):
    async with Runners(tmp_path, docker_url=engine.url, local_mode=True) as runners:
        await eventually(runners.by_kind["container"].available)
        await runners.printed(runners.start(container("echo up; exec sleep 600")))
        [found] = engine.containers()
    assert found["HostConfig"]["NetworkMode"] in ("default", "bridge")


async def test_an_exit_code_stands_though_the_engine_then_fails(runners, monkeypatch):
    show = DockerContainer.show

    async def fail_after_the_exit(container):
        if (found := await show(container))["State"]["Status"] == "exited":
            raise DockerError(500, "too busy")
        return found

    monkeypatch.setattr(DockerContainer, "show", fail_after_the_exit)
    assert (await runners.run(container())).outcome == "succeeded"


async def test_an_engine_that_drops_our_api_version_is_asked_for_its_own(engine):
    runtime = DockerRuntime(engine.url, "none")
    runtime._docker.api_version = "v1.0"
    with pytest.raises(ProcessFailed, match="too old"):
        await runtime.find({"no": "such"})
    assert await runtime.find({"no": "such"}) == []
    await runtime.close()


async def test_running_out_of_memory_is_recorded(runners):
    # The shell outlives the kill, so that the engine hears of it before the exit.
    result = await runners.run(container("tail /dev/zero; sleep 1; exit 137", memory_mb=16))
    assert (result.outcome, result.oom_killed) == ("failed", True)
    assert "out of memory" in result.error


async def test_stopping_sends_term_then_kills(runners, engine):
    attempt = runners.start(container("trap 'echo bye' TERM; echo up; while :; do sleep 0.1; done"))
    await runners.printed(attempt)
    runners.stop(attempt)
    result = await runners.result(attempt)
    assert (result.outcome, result.log) == ("cancelled", b"up\nbye\n")
    assert engine.containers() == []


async def test_a_stop_at_any_point_of_start_up_leaves_nothing_running(runners, engine):
    for delay in (0.001, 0.005, 0.02, 0.05, 0.1):
        attempt = runners.start(container(["sleep", "600"]))
        await asyncio.sleep(delay)
        runners.stop(attempt)
        assert (await runners.result(attempt)).outcome == "cancelled"
        assert {each["State"] for each in engine.containers()} <= {"created"}


async def test_the_timeout_covers_a_pull_that_hangs(runners):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        image = f"127.0.0.1:{silent.getsockname()[1]}/app"
        result = await runners.run(container(image=image), timeout_s=0.5)
    assert result.outcome == "timed_out"
    assert f"waiting for the pull of {image}" in result.error


async def test_a_failure_names_its_cause(runners, engine, private, public):
    image = engine.publish(private, "locked")
    for target, cause in [
        (container(["no-such-program"]), "no-such-program failed: No such file"),
        (container(cpus=1000), "CPUs"),
        (container(image=f"{public.address}/absent"), "the registry has no such image"),
        (container(image=f"{public.address}/UPPER"), "must be lowercase"),
        (container(image="127.0.0.1:1/app"), "connection refused"),
        (container(image=image, pull="never"), "is not on this worker"),
        (container(image=image), "needs credentials"),
        (container(image=image, registry_secret="wrong"), "refused the credentials"),
        (container(image=image, registry_secret="shapeless"), "USER:PASSWORD"),
        (container(image=image, registry_secret="gone"), "no secret named 'gone'"),
    ]:
        result = await runners.run(target, secrets=LOGINS)
        assert result.outcome == "failed"
        assert cause in result.error
    assert not engine.api.get("/volumes").json()["Volumes"]


async def test_only_pull_always_replaces_a_cached_image(runners, engine, public):
    image = engine.publish(public, "app")
    engine.api.post(f"/images/{BUSYBOX}/tag", params={"repo": image}).raise_for_status()

    async def id_after(pull):
        assert (await runners.run(container(image=image, pull=pull))).outcome == "succeeded"
        return engine.api.get(f"/images/{image}/json").json()["Id"]

    assert await id_after("missing") != await id_after("always")


async def test_one_teams_private_image_is_not_anothers_to_run(runners, engine, private, tmp_path):
    image = engine.publish(private, "payroll")
    with_login = container(image=image, registry_secret="right")
    assert (await runners.run(with_login, secrets=LOGINS)).outcome == "succeeded"
    image_id = engine.api.get(f"/images/{image}/json").json()["Id"]

    async with Runners(tmp_path, docker_url=engine.url) as later:
        await eventually(later.by_kind["container"].available)
        for name, pull in [(image, "missing"), (image, "never"), (image_id, "never")]:
            refused = await later.run(container(image=name, pull=pull), team=OTHER_TEAM)
            assert (refused.outcome, refused.log) == ("failed", b"")
        assert (await later.run(container(image=image, pull="never"))).outcome == "succeeded"
        assert (await later.run(with_login, team=OTHER_TEAM, secrets=LOGINS)).outcome == "succeeded"


async def test_a_private_image_is_guarded_even_if_its_pull_is_cut_short(
    runners, engine, private, monkeypatch
):
    image = engine.publish(private, "half-done")
    with_login = container(image=image, registry_secret="right")
    with monkeypatch.context() as patch:
        patch.setattr("aiodocker.images.DockerImages.tag", lambda *_, **__: asyncio.Future())
        attempt = runners.start(with_login, secrets=LOGINS)
        await eventually(lambda: engine.api.get(f"/images/{image}/json").is_success)
        runners.stop(attempt)
        await runners.result(attempt)
    assert "needs credentials" in (await runners.run(container(image=image), team=OTHER_TEAM)).error
    assert (await runners.run(with_login, secrets=LOGINS)).outcome == "succeeded"
    assert not engine.api.get("/volumes").json()["Volumes"]


async def test_credentials_do_not_make_an_open_image_private(runners, engine, public):
    image = engine.publish(public, "open")
    await runners.run(container(image=image))
    await runners.run(
        container(image=image, pull="always", registry_secret="right"), secrets=LOGINS
    )
    result = await runners.run(container(image=image, pull="never"), team=OTHER_TEAM)
    assert result.outcome == "succeeded"


async def test_the_sweep_removes_only_our_containers_whose_lease_is_gone(runners, engine):
    lost, leased = leave_behind(engine, token=9001), leave_behind(engine, token=9002)
    foreign = leave_behind(engine, token=9001, installation="another")
    leave_behind(engine, token=9003, deadline=1)

    await runners.by_kind["container"].sweep()  # The database is away.
    assert {lost, leased, foreign} <= ids(engine)
    await eventually(lambda: len(ids(engine)) == 3)
    runners.leases = {9002}
    await eventually(lambda: ids(engine) == {leased, foreign})


async def test_a_retry_first_removes_the_container_of_the_attempt_before(runners, engine):
    first = runners.start(container())
    await runners.result(first)
    orphan = leave_behind(engine, token=first.fence_token, run=first.run_id)
    retry = runners.start(
        container("echo up; sleep 600"), job_id=first.job_id, due_at=first.due_at, number=2
    )
    await runners.printed(retry)
    assert orphan not in ids(engine)


async def test_a_job_that_forbids_overlap_never_starts_beside_an_orphan(runners, engine):
    runners.by_kind["container"]._watching.cancel()
    runners.leases = set()
    orphan = leave_behind(engine, token=0, job="job_0000000000000007")
    await runners.printed(runners.start(container("echo up; sleep 600"), job_id=7, exclusive=True))
    assert orphan not in ids(engine)


async def test_the_runner_is_available_just_while_there_is_an_engine(tmp_path):
    with Engine() as engine:
        async with Runners(tmp_path, docker_url=engine.url) as runners:
            runner = runners.by_kind["container"]
            await asyncio.sleep(0)
            assert not runner.available()
            await asyncio.to_thread(engine.start)
            await eventually(runner.available)
            attempt = runners.start(container("echo up; sleep 600"))
            await runners.printed(attempt)
            await asyncio.to_thread(engine.stop)
            assert (await runners.result(attempt)).outcome == "failed"
            await eventually(lambda: not runner.available())


async def test_without_a_url_of_its_own_a_worker_uses_docker_host(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", engine.url)
    async with Runners(tmp_path, docker_url=None) as runners:
        await eventually(runners.by_kind["container"].available)
        assert (await runners.run(container(pull="never"))).log == b"default\n"


async def test_a_malformed_engine_url_stops_the_worker(tmp_path):
    with pytest.raises(Misconfigured, match="TICKWELL_DOCKER_URL"):
        await Runners(tmp_path, docker_url=f"{tmp_path}/docker.sock").__aenter__()
