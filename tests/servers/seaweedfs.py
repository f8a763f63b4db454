"""SeaweedFS's S3, with authentication on. Anyone may read the bucket `public`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from servers.process import free_ports, running

ACCESS_KEY = "LOADSTONETESTKEY"
SECRET_KEY = "throw/away+secret0123456789"
IDENTITIES = [
    {
        "name": "reader",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Read", "List"],
    },
    {"name": "anonymous", "actions": ["Read:public", "List:public"]},
]


@dataclass(frozen=True)
class SeaweedFS:
    s3_port: int
    filer_port: int

    @property
    def environment(self) -> dict[str, str]:
        """What points an S3 client here, and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.s3_port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def put(self, place: str, file: Path) -> str:
        """Stores a file as `bucket/key`, and returns its URL. The filer needs no signature."""
        length = {"Content-Length": str(file.stat().st_size)}
        for _ in range(3):  # A large file can fail while the first volumes are being made.
            with (
                file.open("rb") as body,
                self._connect(self.filer_port) as filer,
                contextlib.suppress(ConnectionResetError, BrokenPipeError),
            ):
                filer.request("PUT", f"/buckets/{quote(place)}", body, length)
                if filer.getresponse().status == 201:
                    return f"s3://{place}"
        raise OSError(f"SeaweedFS does not store {place}")

    def probe(self) -> None:
        with self._connect(self.s3_port) as s3:
            s3.connect()
        self.put("public/ready", Path(__file__))

    @staticmethod
    def _connect(port: int) -> contextlib.closing[HTTPConnection]:
        return contextlib.closing(HTTPConnection("127.0.0.1", port, 120, blocksize=1 << 20))


@contextlib.contextmanager
def start(program: str, folder: Path) -> Iterator[SeaweedFS]:
    (folder / "s3.json").write_text(json.dumps({"identities": IDENTITIES}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {
        **ports,
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",  # So there is no election to wait for.
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        # Smaller files then need no volume, which cannot be had in the first 15 seconds.
        "filer.saveToFilerLimit": 4_000_000,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [program, "server", *(f"-{name}={value}" for name, value in flags.items())]
    server = SeaweedFS(ports["s3.port"], ports["filer.port"])
    try:
        with running(command, folder, server.probe):
            yield server
    finally:
        for part in parts:  # No flag moves these.
            socket = f"/tmp/seaweedfs-{part}-grpc-{ports[f'{part}.port.grpc']}.sock"
            Path(socket).unlink(missing_ok=True)
