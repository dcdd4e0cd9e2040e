"""`make run`: start the service, score a normal and a strange sample through it, and keep serving."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx

from oodflow.store import PACKAGED


def main(port: str) -> int:
    url = f"http://127.0.0.1:{port}"
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", int(port))) == 0:
            sys.exit(f"Port {port} is taken. Choose another: make run PORT={int(port) + 1}")
    server = subprocess.Popen([sys.executable, "-m", "oodflow_cli", "serve", "--port", port])
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.terminate())
    key = os.environ.get("OODFLOW_API_KEY")
    client = httpx.Client(headers={"Authorization": f"Bearer {key}"} if key else {}, timeout=60, trust_env=False)
    while not _is_ready(client, url):
        if server.poll() is not None:
            return server.returncode
        time.sleep(0.2)
    for sample, what in (("normal-sneaker", "A sneaker, which is normal"), ("strange-digit", "A digit, which is not")):
        path = PACKAGED / "samples" / f"{sample}.png"
        route = f"{url}/v1/detectors/demo/score"
        answer = client.post(route, content=path.read_bytes()).json()
        header = ' -H "Authorization: Bearer $OODFLOW_API_KEY"' if key else ""
        print(f"\n{what}:\n$ curl{header} --data-binary @{os.path.relpath(path)} {route}\n{json.dumps(answer)}")
    print(f"\nThe page is at {url}, and the API at {url}/docs. Ctrl-C stops the service.")
    print("To see it find a defect on a part, run: make example", flush=True)
    return server.wait()


def _is_ready(client: httpx.Client, url: str) -> bool:
    with suppress(httpx.TransportError):
        return client.get(f"{url}/readyz").is_success
    return False


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
