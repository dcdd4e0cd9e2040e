"""Killing a front end while clients score, and counting what became of their answers."""

import json
import random
import threading
import time
from collections import Counter
from itertools import count

import httpx

from support.pictures import NORMAL, STRANGE
from support.processes import eventually

PROMISED_SECONDS = 1


class Clients:
    """Each sends images with names of their own, of which every tenth is flagged, until the server goes away."""

    def __init__(self, server):
        self._server = server
        self._numbers = count()
        self.promised = {}
        """The verdicts that were answered more than a second before a kill, by name."""

    def score_until_killed(self, clients, seconds):
        """The kill comes `seconds` after the first answer. Returns the time of each answer before the kill."""
        answers = []
        threads = [threading.Thread(target=self._score, args=[answers]) for _ in range(clients)]
        for thread in threads:
            thread.start()
        eventually(lambda: answers)
        time.sleep(seconds + random.random() / 2)
        killed = time.monotonic()
        self._server.kill()
        for thread in threads:
            thread.join()
        self.promised |= {name: verdict for when, name, verdict in answers if killed - when > PROMISED_SECONDS}
        return {name: killed - when for when, name, _ in answers}

    def _score(self, answers):
        with httpx.Client(base_url=self._server.url, timeout=120, trust_env=False) as http:
            for number in self._numbers:
                name = f"part-{number}"
                params = {"filename": name, "source": "line", "timeout": 60}
                try:
                    answer = http.post(
                        "/v1/detectors/demo/score", params=params, content=NORMAL if number % 10 else STRANGE
                    )
                except httpx.TransportError:
                    return
                if answer.is_success:
                    answers.append((time.monotonic(), name, answer.json()["results"][0]["verdict"]))


def recorded(server):
    """How often the history holds each name with each verdict."""
    rows = map(json.loads, server.http.get("/v1/results?format=jsonl").text.splitlines())
    return Counter((row["filename"], row["verdict"]) for row in rows)


def flags_received(receiver):
    """The ids of the messages that came for each flagged name."""
    ids = {}
    for _, headers, body, _ in receiver.requests:
        if len(body) < int(headers["Content-Length"]):  # a kill cut this post short
            continue
        message = json.loads(body)
        if message["type"] == "image.flagged":
            ids.setdefault(message["data"]["result"]["filename"], set()).add(headers["webhook-id"])
    return ids
