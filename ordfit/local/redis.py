"""The embedded Redis. It only wakes workers, so it keeps nothing on disk."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ordfit.local.processes import Child, Command

SETTINGS = {
    "port": "0",  # no TCP
    "unixsocketperm": "600",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}


@dataclass(frozen=True)
class Redis:
    programs: Path  # the directory that holds redis-server
    data_dir: Path
    socket: Path
    settings: Mapping[str, str] = field(default_factory=SETTINGS.copy)

    @property
    def url(self) -> str:
        return f"redis+socket://{self.socket}"

    def start(self) -> Child:
        settings = {**self.settings, "unixsocket": str(self.socket)}
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        return Child(
            Command(
                "Redis",
                [self.programs / "redis-server", *options],
                environment={"LC_ALL": "C"},
                directory=self.socket.parent,
                log=self.data_dir / "redis.log",
            )
        )

    def ready(self) -> bool:
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.socket)) == 0
