"""A private Docker engine with no network, and a registry on loopback."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
from base64 import urlsafe_b64encode
from pathlib import Path

import httpx
import pytest

from tests.support.daemon import Daemon, answers
from tests.support.ports import free_port
from tests.support.programs import require

# Named for a closed port, so that even a pull by mistake stays on this machine.
BUSYBOX = "127.0.0.1:1/busybox"


def require_root():
    if os.getuid() != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("containers need root")


class Engine:
    def __init__(self):
        require("dockerd")
        require_root()
        self._folder = Path(tempfile.mkdtemp(prefix="dockerd-"))  # Short: it holds sockets.
        self.url = f"unix://{self._folder}/docker.sock"
        self.api = httpx.Client(
            transport=httpx.HTTPTransport(uds=self.url.removeprefix("unix://")),
            base_url="http://docker",
            timeout=120,
        )
        self._daemon = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._daemon:
            self.remove_containers()
            self.stop()
        self.api.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self):
        folder = self._folder
        (folder / "daemon.json").write_text("{}")
        self._daemon = Daemon(
            folder,
            *("dockerd", "--host", self.url, "--config-file", folder / "daemon.json"),
            *("--data-root", folder / "data", "--exec-root", folder / "exec"),
            *("--pidfile", folder / "pid", "--bridge=none", "--iptables=false"),
            *("--ip6tables=false", "--ip-forward=false", "--ip-masq=false"),
        )
        self._daemon.wait_until(lambda: answers(self.api, "/_ping"))
        self.import_busybox(BUSYBOX)

    def stop(self):
        self._daemon.stop(signal.SIGTERM)
        self._daemon = None

    def import_busybox(self, name, command=("echo", "default")):
        """Each name gives a different image."""
        busybox = require("busybox")
        archive = self._folder / "busybox.tar"
        with tarfile.open(archive, "w", dereference=True) as tar:
            tar.add(busybox, "bin/busybox")
            for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()):
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                if applet != "busybox":
                    tar.addfile(link)
        changes = ["ENV PATH=/bin", f"CMD {json.dumps(command)}", f"LABEL name={name}"]
        query = {"fromSrc": "-", "repo": name, "tag": "latest", "changes": changes}
        self._stream("/images/create", params=query, content=archive.read_bytes())

    def publish(self, registry, repository, **image):
        """Put an image in the registry, and leave none of it here. Answers its name."""
        name = f"{registry.address}/{repository}"
        self.import_busybox(name, **image)
        username, password = registry.LOGIN.split(":")
        login = json.dumps({"username": username, "password": password}).encode()
        self._stream(f"/images/{name}/push", headers={"X-Registry-Auth": urlsafe_b64encode(login)})
        self.api.delete(f"/images/{name}").raise_for_status()
        return name

    def containers(self):
        return self.api.get("/containers/json", params={"all": True}).json()

    def remove_containers(self):
        for container in self.containers():
            self.api.delete(f"/containers/{container['Id']}", params={"force": True})

    def _stream(self, path, **request):
        answer = self.api.post(path, **request).raise_for_status().text
        assert '"error"' not in answer, answer


class Registry:
    LOGIN = "robot:open-sesame"
    _HTPASSWD = "robot:$2b$04$0fiNQFvKS1Kx7aEJ5FUb0eRqswvcaoW8oqTlQOSsG1f47e27jMbiq"

    def __init__(self, folder, *, private):
        self.address = f"127.0.0.1:{free_port()}"
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
            "http": {"addr": self.address},
        }
        if private:
            (folder / "htpasswd").write_text(self._HTPASSWD)
            config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
        (folder / "config.yml").write_text(json.dumps(config))
        self._daemon = Daemon(folder, "docker-registry", "serve", "config.yml")
        with httpx.Client(trust_env=False) as client:
            self._daemon.wait_until(lambda: answers(client, f"http://{self.address}/v2/"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._daemon.stop()
