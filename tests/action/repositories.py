"""Git repositories for tests, and a private host for them on loopback."""

import base64
import os
import subprocess
from http.server import BaseHTTPRequestHandler

from action.composite import TOKEN

AUTHORIZATION = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
# Git's own switch for testing a checkout that another user owns, as in a container job.
DIFFERENT_OWNER_VARIABLES = {
    "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
}
DIFFERENT_OWNER_VARIABLES |= {"GIT_CONFIG_NOSYSTEM": "1"}


def git(directory, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgSign=false"]
    settings += [f"http.extraHeader=Authorization: {AUTHORIZATION}"]
    command = [
        "git",
        *(argument for setting in settings for argument in ("-c", setting)),
        *arguments,
    ]
    result = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
    return result.stdout.strip()


def commit(directory):
    git(directory, "add", "--all")
    git(directory, "commit", "--message=Change")
    return git(directory, "rev-parse", "HEAD")


def create_git_handler(repository):
    """Return a request handler that serves `repository` at /.git and requires TOKEN."""
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(repository, "config", "uploadpack.allowAnySHA1InWant", "true")

    def handle_request(request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))
        if request.headers["Authorization"] != AUTHORIZATION:
            request.send_error(401)
            return
        path, _, query = request.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": repository,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
        }
        result = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True, check=True
        )
        request.wfile.write(b"HTTP/1.0 200 OK\r\n" + result.stdout)

    methods = {"do_GET": handle_request, "do_POST": handle_request, "log_message": lambda *_: None}
    return type("Handler", (BaseHTTPRequestHandler,), methods)
