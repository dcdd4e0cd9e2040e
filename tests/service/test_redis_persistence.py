"""Live images pass through Redis, and must not reach its disk."""

import pytest

from oodflow.errors import InputError, UnavailableError
from oodflow_worker.queues import redis_queue
from oodflow_worker.queues.redis_queue import RedisQueue


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--save", "60 1"], "Redis writes to its disk"),
        (["--appendonly", "yes"], "Redis writes to its disk"),
        (["--rename-command", "CONFIG", ""], "does not say whether"),
    ],
)
def test_a_redis_that_may_persist_is_refused_unless_allowed(cluster, flags, cause):
    cluster.redis(*flags)
    url = cluster.env["OODFLOW_REDIS_URL"]
    with pytest.raises(InputError, match=cause):
        RedisQueue(url)
    assert RedisQueue(url, allow_persistent=True).ask(b"image", 30, lambda: False) is None


def test_the_service_does_not_start_on_one(cluster):
    cluster.redis("--appendonly", "yes")
    server = cluster.serve()
    assert server.popen.wait(120) == 1
    assert "--allow-persistent-redis" in server.log.read_text()


def test_no_image_is_sent_once_persistence_is_turned_on(cluster, monkeypatch):
    monkeypatch.setattr(redis_queue, "_PERSISTENCE_CHECK_SECONDS", 0)
    redis = cluster.redis().client
    queue = RedisQueue(cluster.env["OODFLOW_REDIS_URL"])
    redis.config_set("save", "60 1")
    with pytest.raises(UnavailableError, match="writes to its disk"):
        queue.ask(b"image", 30, lambda: True)
    assert redis.keys() == []
