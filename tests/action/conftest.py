import shutil
import threading
from http.server import ThreadingHTTPServer

import pytest

from action.composite import EXAMPLE, run_action
from action.fake_job import FakeJob

FILES = {name: f"{name}.json" for name in ("candidate", "baseline", "policy")}


@pytest.fixture(scope="session")
def runner_temp(tmp_path_factory):
    """Shared, so that the Action installs once."""
    return tmp_path_factory.mktemp("runner temp")


@pytest.fixture
def workspace(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "work space")


@pytest.fixture
def action(workspace, runner_temp):
    """Runs the Action on the example. Keywords are its inputs, with `_` for `-`."""

    def run_with_inputs(variables=None, *, cwd=workspace, setup_python="", **inputs):
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        return run_action(cwd, runner_temp, FILES | inputs, variables, setup_python=setup_python)

    return run_with_inputs


@pytest.fixture
def stale_reports(action, workspace):
    """The reports of an earlier gate that passed."""
    outputs = action().outputs
    paths = [workspace / outputs[name] for name in ("json", "junit", "sarif", "markdown")]
    assert all(path.is_file() for path in paths)
    return paths


@pytest.fixture
def job(tmp_path, workspace, serve):
    return FakeJob(tmp_path, workspace, serve)


@pytest.fixture
def serve():
    """Serves a request handler on loopback, and returns its address."""
    servers = []

    def start_server(handler):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()
