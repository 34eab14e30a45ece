"""A real etcd cluster on loopback."""

import contextlib
import os
import signal
import ssl
import subprocess
import time

import httpx
import trustme

from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.waiting import wait_until
from tickwell.local.child import Child


class Etcd:
    """With `tls`, it also demands a client certificate: `ca_file` and `cert_file` will do."""

    def __init__(self, folder, size=3, tls=False):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.ca_file, self.cert_file = folder / "ca.pem", folder / "client.pem"
        self.tls_flags = self._make_certificates() if tls else []
        self.members = [Member(self, f"member-{number}", tls) for number in range(size)]
        self.urls = [member.url for member in self.members]
        context = ssl.create_default_context(cafile=self.ca_file if tls else None)
        if tls:
            context.load_cert_chain(self.cert_file)
        self._client = httpx.Client(verify=context, trust_env=False, timeout=2)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._client.close()

    def start(self):
        """Start the members that are down, and wait until all can serve."""
        for member in self.members:
            member.start()
        for member in self.members:
            wait_until(lambda member=member: self._ask(member, "/health").get("health") == "true")

    def kill(self):
        for member in self.members:
            member.kill()

    def leader(self):
        def find():
            for member in self.members:
                status = self._ask(member, "/v3/maintenance/status", {})
                if "leader" in status and status["leader"] == status["header"]["member_id"]:
                    return member
            time.sleep(0.1)
            return None

        return wait_until(find)

    def call(self, path, token=None, **request):
        headers = {"Authorization": token} if token else {}
        url = f"{self.urls[0]}/v3/{path}"
        answer = self._client.post(url, json=request, headers=headers, timeout=60)
        assert answer.is_success, answer.text
        return answer.json()

    def _ask(self, member, path, request=None):
        with contextlib.suppress(httpx.TransportError, ValueError):
            method = "GET" if request is None else "POST"
            return self._client.request(method, member.url + path, json=request).json()
        return {}

    def _make_certificates(self):
        authority, server = trustme.CA(), self.folder / "server.pem"
        authority.cert_pem.write_to_path(self.ca_file)
        for name, path in (("127.0.0.1", server), ("client.test", self.cert_file)):
            authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(path)
        trust = ["--client-cert-auth", f"--trusted-ca-file={self.ca_file}"]
        return [*trust, f"--cert-file={server}", f"--key-file={server}"]


class Member:
    def __init__(self, cluster, name, tls):
        self.name = name
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{free_port()}"
        self.peer_url = f"http://127.0.0.1:{free_port()}"
        self._cluster = cluster
        self._child = None

    def start(self):
        if self._child:
            return
        peers = ",".join(f"{each.name}={each.peer_url}" for each in self._cluster.members)
        flags = {
            "name": self.name,
            "initial-cluster": peers,
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": self.peer_url,
            "initial-advertise-peer-urls": self.peer_url,
            "bcrypt-cost": 4,
        }
        command = [require("etcd"), *(f"--{name}={value}" for name, value in flags.items())]
        with (self._cluster.folder / f"{self.name}.log").open("ab") as log:
            self._child = Child(
                [*command, *self._cluster.tls_flags],
                cwd=self._cluster.folder,
                env={"PATH": os.environ["PATH"]},
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def send(self, number):
        self._child.send(number)

    def kill(self):
        if self._child:
            self.send(signal.SIGKILL)
            self._child.wait()
            self._child = None
