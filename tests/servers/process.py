"""What starting a real server takes."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

_PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loadstone/servers")


def find_program(name: str) -> str | None:
    """The one that scripts/setup installs, or else the system's."""
    folders = [_PREFIX / "sbin", _PREFIX / "bin", os.environ.get("PATH", os.defpath), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextlib.contextmanager
def running(command: Sequence[str], folder: Path, probe: Callable[[], object]) -> Iterator[None]:
    """Runs a server in `folder`, and enters once `probe` no longer raises OSError."""
    log = folder / "server.log"
    with log.open("wb") as output:
        # With none of the user's settings, proxies or credentials.
        environment = {"HOME": str(folder), "TMPDIR": str(folder)}
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                probe()
                break
            except OSError as error:
                if server.poll() is not None or time.monotonic() > deadline:
                    said = log.read_text(errors="replace")[-4000:]
                    raise RuntimeError(f"{command[0]} did not start:\n{said}") from error
                time.sleep(0.05)
        yield
    finally:
        server.kill()
        server.wait()
