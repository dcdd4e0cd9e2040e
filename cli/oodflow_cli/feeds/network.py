"""Opening a stream's URL, with every TLS certificate verified."""

import errno
import io
import re
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import av
import certifi
import httpx

from oodflow.errors import InputError
from oodflow.inputs.limits import MEGABYTE
from oodflow.inputs.sources import urls

SILENT_SECONDS = 5
ENCODING_ADVICE = "If its password has any of / ? # @ %, write those as %2F %3F %23 %40 %25"

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_OPTIONS = {"rtsp_transport": "tcp", "protocol_whitelist": "rtsp,rtsps,rtp,http,https,tcp,tls,udp,crypto"}
_PLAYLISTS = {"hls", "dash"}
_SILENT_HLS_SECONDS = 30
"""A playlist is silent while its next segment is recorded."""
_LARGEST_SEGMENT = 256 * MEGABYTE
_PLAYLIST_LINK = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]*', re.MULTILINE)


class Address:
    """A stream's URL. No message quotes it, since any part of it may be a secret."""

    def __init__(self, url: str, ca_file: Path | None, verify_tls: bool) -> None:
        scheme, _, rest = url.partition("://")
        self._scheme = scheme.lower()
        if self._scheme not in _SCHEMES:
            raise InputError(f"a stream's address must start with {', '.join(f'{each}://' for each in _SCHEMES)}")
        if urls.host_of(url) is None:
            raise InputError(f"the stream's address has no valid host and port. {ENCODING_ADVICE}")
        self._url = f"{self._scheme}://{rest}"
        self._ca_file = str(ca_file or ssl.get_default_verify_paths().cafile or certifi.where())
        self._verify_tls = verify_tls
        try:
            self._trust = ssl.create_default_context(cafile=self._ca_file)
        except OSError:
            raise InputError(f"{self._ca_file} is not a file of certificates in PEM form") from None
        self._download_fault: str | None = None
        self.name = urls.without_secrets(url)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """FFmpeg's container for the stream."""
        self._download_fault = None
        options = _OPTIONS | {"tls_verify": str(int(self._verify_tls)), "ca_file": self._ca_file}
        streams_only = options | {"format_whitelist": ",".join(av.formats_available - _PLAYLISTS)}
        with ExitStack() as stack:
            try:
                container = av.open(self._url, options=streams_only, timeout=SILENT_SECONDS, metadata_errors="ignore")
            except av.FFmpegError as error:
                # That is how FFmpeg refuses a format which is not on the list.
                if error.errno != errno.EINVAL or not self._scheme.startswith("http"):
                    raise
                container = self._open_hls(options, stack)
            yield stack.enter_context(container)

    def cause(self, error: av.FFmpegError | None) -> str:
        """Why the stream gives no frames. FFmpeg's own text has the whole address."""
        cause = self._download_fault or (str(error.strerror) if error else "it ended")
        if error and error.errno == errno.EIO and self._scheme in ("https", "rtsps") and self._verify_tls:
            return f"{cause}, as when its TLS certificate is not trusted or names another host: see --ca-file"
        return f"{cause}. {ENCODING_ADVICE}" if error and urls.is_ambiguous(self._url) else cause

    def _open_hls(self, options: dict[str, str], stack: ExitStack) -> Any:
        own_downloads: dict[str, Any] = {}
        if self._scheme == "https" and self._verify_tls:
            # FFmpeg verifies only its first request, and not those for segments or for the playlist again.
            client = httpx.Client(verify=self._trust, follow_redirects=True, timeout=SILENT_SECONDS)
            stack.enter_context(client)
            own_downloads["io_open"] = lambda url, _, wanted: self._download(client, url, wanted)
            options = options | {"http_persistent": "0", "http_multiple": "0"}
        return av.open(
            self._url, "r", "hls", options, timeout=_SILENT_HLS_SECONDS, metadata_errors="ignore", **own_downloads
        )

    def _download(self, client: httpx.Client, url: str, wanted: dict[str, str]) -> io.BytesIO:
        """A playlist or a segment. It is empty if that fails, since FFmpeg cannot pass an exception on."""
        headers = {"Range": f"bytes={wanted['offset']}-{int(wanted['end_offset']) - 1}"} if "offset" in wanted else {}
        try:
            if url.startswith("crypto"):
                raise InputError("encrypted HLS segments can be read only with --no-verify-tls")
            with client.stream("GET", url, headers=headers) as response:
                if not response.is_success:
                    raise InputError(f"the server answered {response.status_code}")
                content = _content(response)
        except (httpx.HTTPError, httpx.InvalidURL, InputError) as error:
            quotes_no_url = isinstance(error, InputError | httpx.ConnectError)
            self._download_fault = str(error) if quotes_no_url else type(error).__name__
            return io.BytesIO()
        if response.history and content.startswith(b"#EXTM3U"):  # FFmpeg does not learn of the redirection
            playlist = content.decode(errors="replace")
            content = _PLAYLIST_LINK.sub(lambda link: str(response.url.join(link[0])), playlist).encode()
        return io.BytesIO(content)


def _content(response: httpx.Response) -> bytes:
    content = bytearray()
    for piece in response.iter_bytes():
        content += piece
        if len(content) > _LARGEST_SEGMENT:
            raise InputError(f"a segment is over {_LARGEST_SEGMENT // MEGABYTE} MB")
    return bytes(content)
