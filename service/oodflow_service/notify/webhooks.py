"""Posting a message to the operator's receiver, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import hmac
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from oodflow_service.notify.sender import Outcome

_POST_SECONDS = 15
"""For the whole post. A limit on each read would let a receiver that trickles hold it for ever."""
_CONNECT_SECONDS = 5
_LONGEST_RETRY_AFTER = 3600
_MOST_ANSWER_BYTES = 2**16


class WebhookTransport:
    """It posts from an event loop of its own, where a post can be cut off and several can be under way."""

    def __init__(self, url: str, key: bytes, post_seconds: float = _POST_SECONDS) -> None:
        self._url = url
        self._key = key
        self._post_seconds = post_seconds
        self._http = httpx.AsyncClient(timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS))
        self._loop = asyncio.new_event_loop()
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it would log the URL, which may hold a token
        threading.Thread(target=self._loop.run_forever, name="webhook posts", daemon=True).start()

    def send(self, message_id: str, body: str) -> Future[Outcome]:
        return asyncio.run_coroutine_threadsafe(self._post(message_id, body.encode()), self._loop)

    async def _post(self, message_id: str, body: bytes) -> Outcome:
        outcome = None
        try:
            async with (
                asyncio.timeout(self._post_seconds),
                self._http.stream("POST", self._url, content=body, headers=self._headers(message_id, body)) as answer,
            ):
                outcome = _outcome(answer)
                async for _ in answer.aiter_raw():  # a connection is used again only once its answer has been read
                    if answer.num_bytes_downloaded > _MOST_ANSWER_BYTES:
                        break
                return outcome
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            cause = f"the webhook's receiver cannot be reached ({type(error).__name__}), so events wait"
            return Outcome("unreachable", cause)
        except Exception as error:
            cause = f"the webhook's receiver gave no answer ({type(error).__name__}), so an event is tried again"
            return outcome or Outcome("refused", cause)

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def _outcome(answer: httpx.Response) -> Outcome:
    status = answer.status_code
    if answer.is_success:
        return Outcome("delivered")
    if status == 410:
        return Outcome("gone", "the webhook's receiver answers 410, so nothing more is posted until a restart")
    retry_after = _retry_after(answer.headers.get("retry-after", ""))
    if status == 429 or (status == 503 and retry_after is not None):
        return Outcome("throttled", f"the webhook's receiver answers {status}, so all events wait", retry_after)
    return Outcome("refused", f"the webhook's receiver answers {status}, so events are tried again", retry_after)


def _retry_after(header: str) -> float | None:
    """In seconds. The header holds a count of them, or a date."""
    with suppress(ValueError, OverflowError):
        seconds = float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
    return None
