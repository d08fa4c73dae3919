"""One pull request comment per gate, updated in place. A failure here only warns."""

import os
import time
from functools import cached_property
from typing import Any

import runner
from github_api import RETRY_DELAYS_SECONDS, ApiClient, ApiError, RateLimitError

_PAGE_SIZE = 100
_MAX_PAGES = 100
_MAX_RATE_LIMIT_ATTEMPTS = 4
_MAX_WAIT_SECONDS = 300


def publish_comment(markdown: str, gate_key: str, token: str, may_create: bool) -> None:
    pull_number = runner.get_event_value("pull_request", "number")
    if not isinstance(pull_number, int):
        runner.write_log("No comment: this run is not for a pull request.")
        return
    api_url, repository = os.environ.get("GITHUB_API_URL"), os.environ.get("GITHUB_REPOSITORY")
    if not (token and api_url and repository):
        _warn_not_written("`github-token`, GITHUB_API_URL or GITHUB_REPOSITORY is empty.")
        return
    comment = _Comment(ApiClient(api_url, token), repository, pull_number, gate_key, may_create)
    try:
        try:
            comment.write(markdown)
        except ApiError as error:
            if error.status != 422:
                raise
            verdict = markdown.partition("\n")[0]
            comment.write(f"{verdict}\n\nGitHub refused the full text. See the job's log.\n")
            runner.write_annotation("warning", "The comment holds only the verdict: HTTP 422.")
    except RateLimitError as error:
        _warn_not_written(f"{error}. Rerun the job after that.")
    except ApiError as error:
        hint = " It needs `pull-requests: write`, which runs for forks and Dependabot do not get."
        _warn_not_written(f"{error}.{hint if error.status in (403, 404) else ''}")


def _warn_not_written(reason: str) -> None:
    message = f"The comment was not written, so an older one may stand: {reason}"
    runner.write_annotation("warning", message)


def _format_footer() -> str:
    """Name the head commit, so that a stale comment is not read as a later commit's verdict."""
    commit = runner.get_event_value("pull_request", "head", "sha")
    return f"\nThis verdict is for commit {commit}.\n" if commit else ""


class _Comment:
    def __init__(
        self, api: ApiClient, repository: str, number: int, key: str, may_create: bool
    ) -> None:
        self._api, self._may_create = api, may_create
        self._issues_path = f"/repos/{repository}/issues"
        self._comments_path = f"{self._issues_path}/{number}/comments"
        self._marker = f"<!-- evalforge:{key} -->"

    def write(self, markdown: str) -> None:
        # Each attempt repeats the search: a POST that returned 5xx may have created the comment.
        retry_delays, delays = list(RETRY_DELAYS_SECONDS), list[float]()
        while True:
            try:
                return self._write_once(markdown)
            except RateLimitError as error:
                delays.append(error.delay_seconds)
                if len(delays) == _MAX_RATE_LIMIT_ATTEMPTS or sum(delays) > _MAX_WAIT_SECONDS:
                    raise
                runner.write_log(f"The comment has to wait: {error}.")
                time.sleep(error.delay_seconds)
            except ApiError as error:
                if not (error.is_transient and retry_delays):
                    raise
                time.sleep(retry_delays.pop(0))

    def _write_once(self, markdown: str) -> None:
        body = f"{self._marker}\n{markdown}{_format_footer()}"
        try:
            comment_id = self._find_comment_id()
        except AttributeError, KeyError, TypeError, ValueError:
            raise ApiError from None
        if comment_id is not None:
            self._api.send_request("PATCH", f"{self._issues_path}/comments/{comment_id}", body)
        elif self._may_create:
            self._api.send_request("POST", self._comments_path, body)

    def _find_comment_id(self) -> int | None:
        for page in range(1, _MAX_PAGES + 1):
            query = f"?per_page={_PAGE_SIZE}&page={page}"
            comments, has_next = self._api.send_request("GET", self._comments_path + query)
            for comment in comments:
                has_marker = (comment.get("body") or "").startswith(self._marker)
                if has_marker and self._is_token_user(comment.get("user") or {}):
                    return int(comment["id"])
            if not has_next and len(comments) < _PAGE_SIZE:
                break
        return None

    def _is_token_user(self, author: dict[str, Any]) -> bool:
        """Check `author`, since any user can post the marker and then edit that comment."""
        login = author.get("login", "")
        return login.endswith("[bot]") if self._login is None else bool(login == self._login)

    @cached_property
    def _login(self) -> str | None:
        """The token's login, or None for a workflow or app token, which cannot GET /user."""
        try:
            return str(self._api.send_request("GET", "/user")[0]["login"])
        except ApiError as error:
            if error.status in (401, 403, 404):
                return None
            raise
