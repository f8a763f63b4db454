"""Runs a program beside the servers that tests/remote/urls_test.cpp needs: PROGRAM ARGUMENT..."""

import array
import itertools
import json
import os
import struct
import subprocess
import sys
import tempfile

from servers import faults, hub
from servers.environment import network_settings
from servers.files import FileServer


def counting_tensor(name, count):
    """A safetensors file of one I32 tensor that counts up from 0."""
    entry = {"dtype": "I32", "shape": [count], "data_offsets": [0, 4 * count]}
    header = json.dumps({name: entry}).encode()
    return struct.pack("<Q", len(header)) + header + array.array("i", range(count)).tobytes()


def faults_by_folder():
    """How the web server answers for the file in each of its folders."""
    turns = itertools.cycle(
        [faults.reset_in_the_body, faults.later_range, faults.short_body, faults.status(500)]
    )
    spoilt = set()

    def flaky(exchange, reply):
        end = exchange.request_seen.range.stop  # A range keeps its end when it resumes.
        is_first = end not in spoilt
        spoilt.add(end)
        return next(turns)(exchange, reply) if is_first else reply.send(exchange)

    def after_opening(fault):
        return lambda exchange, reply: (
            fault(exchange, reply) if reply.start else reply.send(exchange)
        )

    spent = faults.status(429, {"RateLimit": '"resolvers";r=0;t=90'})
    return {
        "flaky": flaky,
        "crowded": faults.Crowded(2),
        "no-ranges": faults.ignore_range_in_chunks,
        "limited": spent,
        "limited-later": after_opening(spent),
        "too-long": after_opening(faults.long_body),
    }


def main():
    model = counting_tensor("w", 3 << 20)
    shards = {
        f"model-0000{n}-of-00003.safetensors": counting_tensor(f"w{n}", 1 << 20) for n in (1, 2, 3)
    }
    with hub.start() as the_hub, FileServer() as web, tempfile.TemporaryDirectory() as home:
        notes = {f"notes/{number}.txt": b"" for number in range(1100)}
        the_hub.commit("owner/model", notes | shards | {"config.json": b"{}"})
        the_hub.buckets["owner/store"] = shards
        folders = faults_by_folder()
        for folder in folders:
            web.put(f"/{folder}/model.safetensors", model)
        web.inject(lambda exchange, reply: folders[exchange.path.split("/")[1]](exchange, reply))
        for name in network_settings(list(os.environ)):
            del os.environ[name]
        os.environ.update(HF_ENDPOINT=the_hub.url, HF_HOME=home, WEB_SERVER=web.url)
        return subprocess.run(sys.argv[1:], check=False, timeout=600).returncode


if __name__ == "__main__":
    sys.exit(main())
