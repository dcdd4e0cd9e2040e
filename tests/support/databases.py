"""A real PostgreSQL and a real Mosquitto on loopback, in folders of their own."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg

from support.processes import eventually, free_port, program


def _postgres_program(name):
    """Debian keeps these off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return installed[-1] if installed else program(name)


class Postgres:
    def __init__(self, *settings):
        self.port = free_port()
        self._settings = [f"--{each}" for each in settings]

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="oodflow-postgres-"))
        self._as_user = {"cwd": self.folder}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=oodflow", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [_postgres_program("initdb"), *options, "data"], check=True, capture_output=True, **self._as_user
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command = [_postgres_program("postgres"), "-D", "data", *address, *self._settings]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        eventually(self._answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # without waiting for its clients
        self._process.wait()

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://oodflow:hunter2@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True


def mosquitto(cluster, *more_settings):
    """A broker that keeps its subscribers' sessions only while it runs. Its first listener is open to all."""
    port = free_port()
    settings = ["user root", "log_dest stderr", "per_listener_settings true"]  # another user could not read our files
    settings += [f"listener {port} 127.0.0.1", "allow_anonymous true", *more_settings]
    (cluster.folder / "mosquitto.conf").write_text("".join(f"{line}\n" for line in settings))
    path = shutil.which("mosquitto", path="/usr/sbin") or program("mosquitto")
    broker = cluster.run(path, "-c", cluster.folder / "mosquitto.conf")
    broker.port = port
    eventually(lambda: "running" in broker.log.read_text())
    return broker
