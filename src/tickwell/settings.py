"""Every setting of the server's roles. Each is read from a TICKWELL_* variable."""

import os
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tickwell.model.errors import Misconfigured


def _split(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _networks(value: Any) -> list[IPv4Network | IPv6Network]:
    parts: Any = _split(value)
    return [ip_network(part, strict=False) for part in parts]


def _long_enough(key: SecretStr) -> SecretStr:
    if len(key) < 32:
        raise ValueError("must have 32 characters or more; `openssl rand -hex 32` makes one")
    return key


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "tickwell"


Key = Annotated[SecretStr, AfterValidator(_long_enough)]
Networks = Annotated[list[IPv4Network | IPv6Network], NoDecode, BeforeValidator(_networks)]
_CORES = os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TICKWELL_", env_ignore_empty=True, use_attribute_docstrings=True
    )

    database_url: SecretStr | None = None
    """The home database; may name several hosts. Without it, `serve` runs a private one."""
    admin_token: Key | None = None
    """The admin's token: 32 characters or more. `serve` makes one."""
    secret_key: Key | None = None
    """Encrypts stored secrets: 32 characters or more. `serve` makes one."""
    old_secret_keys: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split)] = []
    """Earlier secret keys, comma-separated, that still decrypt during a rotation."""
    data_dir: Path = Field(default_factory=default_data_dir)
    """Where `serve` keeps its database, keys and logs."""
    local_mode: bool = False
    """Allow private addresses and Docker's default network. `serve` sets it in local mode."""

    lease_s: float = Field(30, gt=0, le=3600)
    """How long a run stays with a worker that has gone silent."""
    heartbeat_s: float = Field(10, gt=0)
    """How often a worker renews its leases. Unless set, at most a third of the lease."""
    drain_s: float = Field(25, ge=0)
    """How long a stopping worker waits for its runs."""
    bucket_lease_s: float = Field(10, gt=0, le=3600)
    """A scheduler's lease on its buckets, renewed at a third of it."""
    retention_days: int = Field(90, ge=1, le=3650)
    """How long history, logs, events and finished jobs are kept."""

    etcd_urls: Annotated[list[SecretStr], NoDecode, BeforeValidator(_split)] = []
    """Hold bucket leases in etcd: comma-separated URLs, with `user:password@` for auth."""
    etcd_ca_file: Path | None = None
    """The CA that signed etcd's certificate."""
    etcd_cert_file: Path | None = None
    """A client certificate for etcd, with its key, in one PEM file."""

    log_store: str | None = None
    """`file://…` or `s3://…`; by default a folder under the data folder. Roles must share one."""

    egress_deny: Networks = []
    """CIDRs that callbacks may not reach, beside all that are not public."""
    egress_allow: Networks = []
    """CIDRs that callbacks may reach. Allow wins."""
    ca_file: Path | None = None
    """A private CA that callbacks trust, beside the public ones."""

    container_runtime: Literal["docker", "kubernetes"] = "docker"
    """What runs container jobs."""
    docker_url: str | None = None
    """The Docker engine; by default `DOCKER_HOST` or Docker's usual socket."""
    container_network: str | None = None
    """The network that containers join: none by default, Docker's default in local mode."""
    container_slots: int = Field(4 * _CORES, ge=0)
    """Containers that one worker runs at once; by default four a core."""
    command_slots: int = Field(8 * _CORES, ge=0)
    """Commands that one worker runs at once; by default eight a core."""

    public_url: str | None = None
    """The console's address, for links in alerts."""
    heartbeat_url: SecretStr | None = None
    """Pinged each minute while scheduling works."""
    rate_limit: int = Field(5000, ge=1)
    """Requests a second that one token may make of one API process."""
    liveness_file: Path | None = None
    """A file that a worker or scheduler touches while its loops turn, for `tickwell alive`."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe of the service's own log lines to print."""

    @model_validator(mode="after")
    def _heartbeat_fits_lease(self) -> Self:
        if "heartbeat_s" not in self.model_fields_set:
            self.heartbeat_s = min(self.heartbeat_s, self.lease_s / 3)
        if self.heartbeat_s >= self.lease_s:
            raise ValueError("TICKWELL_HEARTBEAT_S must be shorter than TICKWELL_LEASE_S")
        return self

    def required(self, name: Literal["database_url", "admin_token", "secret_key"]) -> str:
        """A setting that only `serve` can do without."""
        value: SecretStr | None = getattr(self, name)
        if value is None:
            raise Misconfigured(f"TICKWELL_{name.upper()} is not set; this role needs it")
        return value.get_secret_value()


def load_settings(**overrides: Any) -> Settings:
    """Read the environment. The error names each wrong variable, but not its value."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problems = [
            (f"TICKWELL_{str(item['loc'][0]).upper()}: " if item["loc"] else "")
            + item["msg"].removeprefix("Value error, ")
            for item in error.errors()
        ]
        raise Misconfigured("; ".join(problems)) from None
