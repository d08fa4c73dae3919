import json
import runpy
import shutil
import time
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest

from action.composite import ROOT, TOKEN
from support import write_json

THREAD = "/repos/o/r/issues/7/comments"


class FakeGitHub:
    """The comments of one pull request. `error_statuses` queues errors by method.

    `rate_limits` queues responses by path: status, headers and message.
    `resources` holds other GET responses by path.
    """

    def __init__(self, serve):
        self.comments, self.requests, self.error_statuses = [], [], {}
        self.rate_limits, self.reset_time, self.early_request_count = {}, 0, 0
        self.resources = {}
        self.login, self.location = "github-actions[bot]", ""
        self.url = serve(self._create_handler())

    def add_comment(self, body, login):
        self.comments.append({"id": len(self.comments), "body": body, "user": {"login": login}})
        return self.comments[-1]

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def build_response(self, method, url, body):
        error_status = (
            self.error_statuses[method].pop(0) if self.error_statuses.get(method) else None
        )
        if error_status == 504:  # The comment is created, but the response is lost.
            self.add_comment(body, self.login)
        if error_status:
            return error_status, {"message": f"::error::{TOKEN}"}
        if (resource := self.resources.get(url.path)) is not None:
            if isinstance(resource, dict):
                return 200, resource
            page = int(parse_qs(url.query).get("page", ["1"])[0])
            return 200, resource[100 * (page - 1) : 100 * page]
        if url.path == "/user":
            return (403, {}) if self.login.endswith("[bot]") else (200, {"login": self.login})
        if (method, url.path) == ("GET", THREAD):
            size, page = (int(parse_qs(url.query)[key][0]) for key in ("per_page", "page"))
            return 200, self.comments[size * (page - 1) : size * page]
        if (method, url.path) == ("POST", THREAD):
            return 201, self.add_comment(body, self.login)
        self.comments[int(url.path.removeprefix("/repos/o/r/issues/comments/"))]["body"] = body
        return 200, {}

    def _create_handler(self):
        def handle_request(request):
            self.requests.append((request.command, request.headers["Authorization"]))
            payload = json.loads(
                request.rfile.read(int(request.headers["Content-Length"] or 0)) or "{}"
            )
            url, headers = urlsplit(request.path), {"Location": self.location}
            self.early_request_count += time.time() < self.reset_time
            if self.rate_limits.get(url.path):
                status, headers, response = self.rate_limits[url.path].pop(0)
                self.reset_time = time.time() + int(headers.get("Retry-After", 0))
            else:
                status, response = self.build_response(request.command, url, payload.get("body"))
            request.send_response(status)
            for name, value in headers.items():
                request.send_header(name, value)
            request.end_headers()
            request.wfile.write(json.dumps(response).encode())

        methods = {f"do_{method}": handle_request for method in ("GET", "POST", "PATCH")}
        return type("Handler", (BaseHTTPRequestHandler,), methods)


@pytest.fixture
def github(serve):
    return FakeGitHub(serve)


@pytest.fixture
def gate(action, github, tmp_path):
    def run_gate(event=None, job="gate", **inputs):
        path = write_json(tmp_path / "event.json", event or {"pull_request": {"number": 7}})
        variables = {"GITHUB_API_URL": github.url, "GITHUB_REPOSITORY": "o/r", "GITHUB_JOB": job}
        step = action(variables | {"GITHUB_EVENT_PATH": path}, **{"comment": "true"} | inputs)
        assert TOKEN not in step.log + step.summary
        return step

    return run_gate


def write_regression(workspace):
    shutil.copy(workspace / "changed-dataset.json", workspace / "candidate.json")


@pytest.mark.parametrize("login", ["github-actions[bot]", "a-person"])
def test_comment_on_second_run_is_updated(gate, github, workspace, login):
    github.login = login
    first = gate()
    assert github.bodies[0].endswith(first.summary)
    write_regression(workspace)
    assert gate().code == 1
    [body] = github.bodies
    assert "BLOCKED" in body
    assert {header for _, header in github.requests} == {f"Bearer {TOKEN}"}


def test_comment_on_later_page_is_updated_and_copies_are_not(gate, github, workspace):
    gate()
    passing_body = github.comments.pop()["body"]
    for _ in range(230):
        github.add_comment(passing_body, "someone")
    github.add_comment(passing_body, github.login)
    write_regression(workspace)
    gate()
    assert github.bodies[:-1] == [passing_body] * 230
    assert "BLOCKED" in github.bodies[-1]


def test_comment_with_different_gate_key_is_separate(gate, github):
    gate()
    gate(job="other")
    gate(candidate="changed-dataset.json")
    gate(comment_key="--> a")
    gate(comment_key="--> a", candidate="changed-dataset.json")
    assert ["PASSED" in body for body in github.bodies] == [True, True, False, False]


@pytest.mark.parametrize("inputs", [{"from": "absent", "option": "x"}, {"comment": "yes"}])
def test_comment_on_invalid_input_replaces_passing_verdict(gate, github, inputs):
    gate()
    assert gate(**inputs).code == 2
    [body] = github.bodies
    assert "NO VERDICT" in body
    assert "PASSED" not in body


@pytest.mark.parametrize(
    ("candidate", "code"), [("candidate.json", 0), ("changed-dataset.json", 1)]
)
def test_comment_with_read_only_token_only_warns(gate, github, candidate, code):
    github.error_statuses["POST"] = [403]
    step = gate(candidate=candidate)
    assert (step.code, github.bodies) == (code, [])
    assert step.get_workflow_commands()[-1].startswith("::warning ")
    assert "pull-requests: write" in step.get_workflow_commands()[-1]


def test_comment_on_http_422_holds_only_verdict(gate, github, workspace):
    gate()
    write_regression(workspace)
    github.error_statuses["PATCH"] = [422]
    assert "422" in gate().get_workflow_commands()[-1]
    [body] = github.bodies
    assert "BLOCKED" in body
    assert len(body) < 200


@pytest.mark.parametrize("error_statuses", [{"GET": [500]}, {"POST": [502]}, {"POST": [504]}])
def test_comment_on_server_error_retries_without_duplicate(gate, github, error_statuses):
    github.error_statuses |= {method: list(statuses) for method, statuses in error_statuses.items()}
    assert gate().get_workflow_commands() == []
    assert len(github.bodies) == 1


def test_comment_on_persistent_server_error_only_warns(gate, github):
    github.error_statuses["GET"] = [503] * 9
    step = gate()
    assert (step.code, len(github.requests)) == (0, 3)
    assert "HTTP 503" in step.get_workflow_commands()[0]


@pytest.mark.parametrize(
    ("path", "status", "headers"),
    [
        ("/repos/o/r/issues/comments/0", 403, {"Retry-After": "1"}),
        (THREAD, 429, {"Retry-After": "1"}),
        ("/user", 403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}),
    ],
)
def test_comment_on_rate_limit_retries_after_delay(gate, github, workspace, path, status, headers):
    github.login = "a-person"
    gate()
    write_regression(workspace)
    github.rate_limits[path] = [(status, headers, "")]
    assert "::warning" not in gate().log
    [body] = github.bodies
    assert ("BLOCKED" in body, github.early_request_count) == (True, 0)


@pytest.mark.parametrize(
    ("headers", "attempt_count"),
    [
        ({"Retry-After": "3000"}, 1),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9999999999"}, 1),
        ({"Retry-After": "0"}, 4),
    ],
)
def test_comment_on_persistent_rate_limit_warns_with_cause(gate, github, headers, attempt_count):
    github.rate_limits[THREAD] = [(403, headers, "")] * 9
    [warning] = gate().get_workflow_commands()
    assert len(github.requests) == attempt_count
    assert "rate limit" in warning
    assert "pull-requests: write" not in warning


@pytest.mark.parametrize(
    "rate_limit", [(429, {}, ""), (403, {}, "You exceeded a secondary rate limit")]
)
def test_api_client_on_rate_limit_without_headers_reports_60_seconds(github, rate_limit):
    api = runpy.run_path(str(ROOT / "integrations" / "action" / "github_api.py"))
    github.rate_limits[THREAD] = [rate_limit]
    with pytest.raises(api["RateLimitError"], match="60 s"):
        api["ApiClient"](github.url, TOKEN).send_request("GET", THREAD)


def test_comment_with_head_sha_names_commit(gate, github):
    gate({"pull_request": {"number": 7, "head": {"sha": "c0ffee"}}})
    assert github.bodies[0].endswith("\n\nThis verdict is for commit c0ffee.\n")


def test_api_client_on_redirect_does_not_follow(gate, github, serve):
    redirect_target = FakeGitHub(serve)
    github.error_statuses["GET"], github.location = [302], f"{redirect_target.url}/user"
    assert "HTTP 302" in gate().get_workflow_commands()[0]
    assert redirect_target.requests == []


def test_comment_with_large_report_fits_size_limit(gate, github, workspace):
    check = {"metric": "quality", "op": "gte", "value": 1, "description": "é" * 500}
    write_json(workspace / "policy.json", {"checks": [check | {"id": f"c{n}"} for n in range(150)]})
    gate()
    assert 10_000 < len(github.bodies[0].encode()) <= 65_536


@pytest.mark.parametrize(
    "overrides", [{"comment": "false"}, {"event": {"ref": "refs/heads/main"}}, {"github_token": ""}]
)
def test_comment_when_disabled_or_unavailable_sends_no_request(gate, github, overrides):
    assert gate(**overrides).code == 0
    assert github.requests == []
