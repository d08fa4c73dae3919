"""A client for GitHub's REST API, with errors that say whether to retry."""

import json
import time
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

RETRY_DELAYS_SECONDS = (0.5, 2.0)
_TIMEOUT_SECONDS = 20
_DEFAULT_DELAY_SECONDS = 60.0


class ApiError(Exception):
    """Holds only `status` (0 for none): a response body or exception could contain the token."""

    def __init__(self, status: int = 0) -> None:
        super().__init__(f"HTTP {status}" if status else "no valid response")
        self.status = status

    @property
    def is_transient(self) -> bool:
        return not self.status or self.status >= 500


class RateLimitError(Exception):
    def __init__(self, delay_seconds: float) -> None:
        super().__init__(f"GitHub's rate limit asks for a wait of {delay_seconds:,.0f} s")
        self.delay_seconds = delay_seconds


class _NoRedirectHandler(HTTPRedirectHandler):
    """Disables redirects, on which urllib would send the token to any host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class ApiClient:
    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/")
        self._opener = build_opener(_NoRedirectHandler)
        self._headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "User-Agent": "evalforge-action",
        }

    def send_request(self, method: str, path: str, body: str | None = None) -> tuple[Any, bool]:
        """Return the decoded response, and whether it has a next page."""
        data = None if body is None else json.dumps({"body": body}).encode()
        try:
            request = Request(self._url + path, data, self._headers, method=method)
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response), 'rel="next"' in response.headers.get("Link", "")
        except HTTPError as error:
            delay = _get_rate_limit_delay(error) if error.code in (403, 429) else None
            raise (ApiError(error.code) if delay is None else RateLimitError(delay)) from None
        except OSError, HTTPException, ValueError:
            raise ApiError from None


def _get_rate_limit_delay(error: HTTPError) -> float | None:
    """Return the retry delay in seconds, or None if `error` is not a rate limit response."""
    retry_after = error.headers.get("Retry-After", "")
    reset_time = error.headers.get("X-RateLimit-Reset", "")
    is_exhausted = error.headers.get("X-RateLimit-Remaining") == "0"
    if retry_after.isdecimal():
        return float(retry_after)
    if is_exhausted and reset_time.isdecimal():
        return max(float(reset_time) - time.time(), 0) + 1
    if retry_after or is_exhausted or error.code == 429:
        return _DEFAULT_DELAY_SECONDS
    with suppress(OSError, HTTPException):
        if b"rate limit" in error.read(4096).lower():
            return _DEFAULT_DELAY_SECONDS
    return None
