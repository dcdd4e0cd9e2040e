"""Clients that each send their next request when the last is answered.

They share the cores with the server, so they write prepared bytes to a socket: an HTTP library would be the bottleneck.
"""

import asyncio
import re
import time
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import uvloop


@dataclass
class Load:
    seconds: float
    latencies: list[float]

    def __add__(self, other: "Load") -> "Load":
        return Load(self.seconds + other.seconds, self.latencies + other.latencies)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def figures(self) -> dict[str, float]:
        median, tail = 1000 * np.quantile(self.latencies, [0.5, 0.99])
        return {"a_second": self.rate, "p50_ms": median, "p99_ms": tail, "requests": len(self.latencies)}


NO_LOAD = Load(0, [])


def post(port: int, route: str, bodies: list[bytes], clients: int, count: int, kind: str = "image/jpeg") -> Load:
    head = f"POST {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: {kind}\r\nContent-Length: %d\r\n\r\n".encode()
    requests, latencies = islice(cycle([head % len(body) + body for body in bodies]), count), []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            started = time.perf_counter()
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", headers)[1]))
            if b'"p_value"' not in answer:
                raise RuntimeError(f"not a score: {headers + answer}")
            latencies.append(time.perf_counter() - started)
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    started = time.perf_counter()
    uvloop.run(everyone())
    return Load(time.perf_counter() - started, latencies)


def score(port: int, detector: str, images: list[bytes], clients: int, count: int) -> Load:
    """The clients are patient, so that a long queue refuses none of them."""
    return post(port, f"/v1/detectors/{detector}/score?timeout=60", images, clients, count)
