"""Asks Prometheus's HTTP API."""

import base64
import contextlib
import http.client
import urllib.error
import urllib.request
from urllib.parse import unquote, urlencode, urlsplit

import msgspec

from mpitrace.errors import MpitraceError
from mpitrace.text import printable

_TIMEOUT_SECONDS = 60
_MAX_BYTES = 1 << 30
_LONGEST_REASON = 300
_LIGHTER = "Try a shorter --duration, or again when it is less busy."
_REMEDY = "Give the address of Prometheus itself, such as http://prometheus:9090."


class Series(msgspec.Struct):
    metric: dict[str, str]
    # A range selector gives `values`, and anything else `value`: Unix time and a number.
    values: list[tuple[float, float]] = []
    value: tuple[float, float] = (0.0, 0.0)


class _Data(msgspec.Struct):
    result: list[Series]


class _Reply(msgspec.Struct):
    data: _Data
    warnings: list[str] = []


class _Failure(msgspec.Struct, rename="camel"):
    error_type: str
    error: str


class PrometheusApi:
    """The URL may hold a user and a password. No message shows them."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError(url)
        except ValueError:
            raise MpitraceError("--prometheus needs an HTTP or HTTPS address.", _REMEDY) from None
        self._credentials, _, host = parts.netloc.rpartition("@")
        # The address bar of Prometheus's own page ends in one of these.
        path = parts.path.rstrip("/").removesuffix("/graph").removesuffix("/query")
        self.url = f"{parts.scheme}://{host}{path.removesuffix('/api/v1')}"
        # Of all queries so far. Each tells of a failure that may have left data out of an answer.
        self.warnings: dict[str, None] = {}

    def query(self, expression: str, at: float | None = None) -> list[Series]:
        fields = {"query": expression} | ({} if at is None else {"time": f"{at:.3f}"})
        request = urllib.request.Request(f"{self.url}/api/v1/query?{urlencode(fields)}")
        if self._credentials:
            token = base64.b64encode(unquote(self._credentials).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                body = response.read(_MAX_BYTES)
            reply = msgspec.json.decode(body, type=_Reply, strict=False)
        except urllib.error.HTTPError as error:
            raise self._refusal(error) from None
        except msgspec.DecodeError:
            raise MpitraceError(f"{self.url} does not answer like Prometheus.", _REMEDY) from None
        except TimeoutError:
            # A connection that times out is a URLError instead.
            cause = f"{self.url} did not answer a query within {_TIMEOUT_SECONDS} s."
            raise MpitraceError(cause, _LIGHTER) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise MpitraceError(
                f"cannot reach {self.url}: {getattr(reason, 'strerror', None) or reason}.", _REMEDY
            ) from None
        self.warnings |= dict.fromkeys(map(_shortened, reply.warnings))
        return reply.data.result

    def _refusal(self, error: urllib.error.HTTPError) -> MpitraceError:
        """Only what reaches Prometheus's API has a reason in JSON. A proxy's refusal has none."""
        failure = None
        with contextlib.suppress(msgspec.DecodeError, OSError, http.client.HTTPException):
            failure = msgspec.json.decode(error.read(1 << 16), type=_Failure)
        status = f"{error.code} {error.reason}"
        reason = _shortened(failure.error) if failure else status
        if error.code == 504 or (failure and failure.error_type in ("timeout", "canceled")):
            return MpitraceError(f"a query to {self.url} timed out: {reason}.", _LIGHTER)
        if error.code in (429, 502, 503):
            remedy = "It may be starting, or overloaded: try again in a few minutes."
            return MpitraceError(f"{self.url} cannot answer now: {reason}.", remedy)
        remedy = {
            401: "Put the user and the password in the address: https://USER:PASSWORD@HOST.",
            403: "Check that the user in the address, or this host, is allowed to query it.",
            422: "The query may be too large for it: try a shorter --duration.",
            500: "Its log, or that of a proxy before it, may say more.",
        }.get(error.code, "Its log may say more." if failure else _REMEDY)
        return MpitraceError(f"{self.url} refused a query: {reason}.", remedy)


def _shortened(text: str) -> str:
    return printable(text[:_LONGEST_REASON]).rstrip(".")
