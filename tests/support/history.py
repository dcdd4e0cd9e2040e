"""Made-up results for a real history, and its real routes, with no worker."""

import json
import time

import numpy as np
from fastapi.testclient import TestClient
from sqlalchemy import select

from oodflow.monitoring.events import FrameSample
from oodflow_service.app import create_app
from oodflow_service.history import schema
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AppState
from oodflow_worker.messages import Entry, Upload
from support.processes import eventually

_RANDOM = np.random.default_rng(0)
_FROZEN = FrameSample.of(np.full((16, 16, 3), 99, np.uint8))
_BLACK = FrameSample.of(np.zeros((16, 16, 3), np.uint8))


class Clock:
    """It stands a little after the real time, so that a stored detector's dates lie in its past."""

    def __init__(self):
        self.now = time.time() // 3600 * 3600 + 3600

    def time(self):
        return self.now


class NoWorkers:
    """In place of the embedded queue, which would start two processes for each front end."""

    def __init__(self, settings):
        pass

    def workers(self, lane):
        return 0


class FrontEnd:
    def __init__(self, clock, **settings):
        self.clock = clock
        self.state = AppState(ServiceSettings(**settings))
        self.history = self.state.history
        self.history.recorder.start()
        self.history.gallery.start()
        self.http = TestClient(create_app(self.state), base_url="http://localhost")

    def send(self, frames, source="door", detector="shop", names=None, every=0.1, shift=0, file=b"file", wait=True):
        """One request a letter: `.` passes, `x` is flagged, `b` is black, `=` repeats a frame, `e` is unreadable."""
        opened = self.state.store.open(detector)
        for number, letter in enumerate(frames):
            name = names[number] if names else f"{number}.png"
            entry = self._entry(letter, name, opened.record.reference.calibration, shift)
            self.history.record(opened, 0.01, source, [Upload(name, file)], [entry])
            self.clock.now += every
        if wait:
            eventually(lambda: self.history.recorder.flush())

    def get(self, route, **params):
        answer = self.http.get(route, params=params)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def names(self, **params):
        return [row["filename"] for row in self.get("/v1/results", **params)["results"]]

    def states(self):
        return {source["name"]: source["state"] for source in self.get("/v1/sources")["sources"]}

    def wait(self, seconds):
        """With the checks that a running front end makes before and after."""
        self.history.alarms.check()
        self.clock.now += seconds
        self.history.alarms.check()

    def outbox(self):
        with self.history.database.reading() as connection:
            return [json.loads(body) for body in connection.scalars(select(schema.outbox.c.body).order_by("id"))]

    def _entry(self, letter, name, calibration, shift):
        if letter == "e":
            return Entry.failed(name, "not an image")
        flagged = letter in "xb"
        # The p-value contradicts the verdict, as it may with a threshold of the user's own.
        result = {"filename": name, "verdict": "ood" if flagged else "normal", "ood": flagged, "p_value": 0.5}
        result |= {"score": 99.0 if letter == "b" else 9.0 if flagged else 1.0, "heatmap": {"values": [[0]]}}
        if letter == "x":
            result["kind"] = "scratch"
        image = 0 if letter == "=" else _RANDOM.integers(len(next(iter(calibration.values()))))
        values = {key: float(column[image] + shift * column.std()) for key, column in calibration.items()}
        noise = FrameSample.of(_RANDOM.integers(90, 110, (16, 16, 3), np.uint8))
        thumbnail = f"data:,{name}" if flagged and self.history.gallery.size else None
        sample = {"=": _FROZEN, "b": _BLACK}.get(letter, noise)
        return Entry(result=result, values=values, thumbnail=thumbnail, sample=sample)
