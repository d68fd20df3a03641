"""An engine's HTTP server on 127.0.0.1, started as its users start it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request

PATIENCE = 600

# These only let several servers share the GPU.
_SHARING = [
    "--kv-cache-memory-bytes",
    str(1 << 31),
    "--gpu-memory-utilization",
    "0.02",
    "--max-model-len",
    "4096",
]


class Server(contextlib.AbstractContextManager):
    def __init__(self, command, log, variables=()):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port, self.log = probe.getsockname()[1], log
        command = [*command, "--host", "127.0.0.1", "--port", str(self.port)]
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, env=os.environ | dict(variables), stdout=file, stderr=file, start_new_session=True
            )

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def wait(self):
        deadline = time.time() + PATIENCE
        while True:
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            assert time.time() < deadline
            with contextlib.suppress(OSError):
                return urllib.request.urlopen(f"http://127.0.0.1:{self.port}/health", timeout=30).close()
            time.sleep(0.5)

    def post(self, path, **body):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request, timeout=PATIENCE) as response:
            return json.load(response)


def vllm_serve(model, log, *flags, **variables):
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, *_SHARING, *flags]
    return Server(command, log, {name: str(value) for name, value in variables.items()})
