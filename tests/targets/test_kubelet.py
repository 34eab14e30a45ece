import asyncio
from contextlib import ExitStack

from tests.support.docker import Engine, Registry
from tests.support.kubelet import IS_ISOLATED, real_node, rerun_isolated
from tests.support.kubernetes import ControlPlane
from tests.support.runners import Runners
from tests.support.waiting import eventually
from tickwell.model.team import Team

SECRETS = {"KEY": "hunter2", "right": Registry.LOGIN, "wrong": "robot:guess"}


def test_pods_run_on_a_real_node(request, tmp_path, tmp_path_factory, monkeypatch):
    if not IS_ISOLATED:
        rerun_isolated(request, tmp_path)
        return
    folder = tmp_path_factory.mktemp
    with ExitStack() as stack:
        public = stack.enter_context(Registry(folder("public"), private=False))
        private = stack.enter_context(Registry(folder("private"), private=True))
        with Engine() as engine:
            engine.start()
            pause = engine.publish(public, "pause", command=["sleep", "9999"])
            images = engine.publish(public, "app"), engine.publish(private, "payroll")
        plane = stack.enter_context(ControlPlane(folder("plane")))
        plane.start()
        stack.enter_context(real_node(folder("node"), plane, pause))
        monkeypatch.setenv("KUBECONFIG", plane.worker_kubeconfig)
        asyncio.run(run_pods(tmp_path, plane, *images))


async def run_pods(folder, plane, public_image, private_image):
    def container(command, image=public_image, **fields):
        return {"type": "container", "image": image, "command": command, **fields}

    async def run(target, **options):
        return await runners.run(target, secrets=SECRETS, **options)

    async def output_and_exit_code_are_kept():
        line = "echo $KEY '$(KEY) $$' $TICKWELL_ATTEMPT; exit 3"
        result = await run(container(line, env={"KEY": "${secrets.KEY}"}))
        assert (result.exit_code, result.log) == (3, b"*** $(KEY) $$ 1\n")

    async def running_out_of_memory_is_recorded():
        result = await run(container("tail /dev/zero; sleep 1; exit 137", memory_mb=32))
        assert result.oom_killed

    async def failures_name_their_cause(target, cause):
        assert cause in (await run(target)).error

    async def a_private_image_is_not_another_teams_to_run():
        target = container("echo mine", private_image, registry_secret="right")
        assert (await run(target)).log == b"mine\n"
        refused = await run(container("echo stolen", private_image), team=Team(2, "other"))
        assert refused.error.startswith("cannot pull")

    async def stopping_sends_term_then_kills():
        line = "trap 'echo bye' TERM; echo up; while :; do sleep 0.1; done"
        attempt = runners.start(container(line))
        await runners.printed(attempt)
        runners.stop(attempt)
        result = await runners.result(attempt)
        assert (result.outcome, result.log[:7]) == ("cancelled", b"up\nbye\n")

    async with Runners(folder, container_runtime="kubernetes") as runners:
        await eventually(runners.by_kind["container"].available)
        wrong_login = container("true", private_image, registry_secret="wrong")
        await asyncio.gather(
            output_and_exit_code_are_kept(),
            running_out_of_memory_is_recorded(),
            failures_name_their_cause(container(["nope"]), "executable file not found"),
            failures_name_their_cause(container("true", f"{public_image}-absent"), "not found"),
            failures_name_their_cause(wrong_login, "401 Unauthorized"),
            a_private_image_is_not_another_teams_to_run(),
            stopping_sends_term_then_kills(),
        )
    await eventually(lambda: not plane.all("pods") and not plane.all("secrets"))
