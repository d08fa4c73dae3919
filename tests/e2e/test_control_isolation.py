"""The control runs the base revision's code, or is refused: one test for each route."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import venv
import zipfile
from pathlib import Path

import pytest

from action.repositories import commit, git
from evalforge_core import InputError
from evalforge_core.execution.checkout import find_merge_base, open_checkout
from evalforge_core.execution.command import EvaluatorCommand

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

PYTHON = shlex.quote(sys.executable)
# Like real evaluators, these record an exception as a failed case.
PYTHON_EVALUATOR = """
try:
    from app import REVISION
except BaseException as error:
    REVISION = repr(error)
print(REVISION)
"""
NODE_EVALUATOR = """
const load = { require, import: (name) => import(name), read: require("fs").promises.readFile };
(async () => load[process.argv[2]](process.argv[3]))()
  .then((loaded) => loaded.revision ?? loaded, (error) => error.code).then(console.log);
"""
SETUPTOOLS_FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING = {{"app": "{root}/src/app"}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""
SERVER = """
import os, socket, sys, time
server = socket.create_server(("127.0.0.1", 0))
print(os.getpid(), server.getsockname()[1], flush=True)
while True:
    with server.accept()[0] as connection:
        connection.sendall(open("revision.txt", "rb").read())
"""
CLIENT = """
import os, socket
print(socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).recv(99).decode())
"""
START_SERVER = (
    f"mkfifo ready; {PYTHON} server.py > ready & read pid port < ready; "
    'echo $pid > "$PID_FILE"; echo "${NAME:-PORT}=$port" >> "$EVALFORGE_ENV"'
)


def write_files(files, root=Path()):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        if text.startswith("#!"):
            (root / name).chmod(0o755)


def write_revision(name):
    write_files(
        {
            "revision.txt": name,
            "src/app/__init__.py": f"REVISION = {name!r}",
            "packages/app/index.js": f"exports.revision = {name!r}",
            "bin/show-revision": f"#!/bin/sh\necho {name}",
        }
    )


def commit_to_base(files):
    write_files(files)
    git(".", "add", "--", *files)
    git(".", "commit", "--message=Add files")


def run_control(command, setup=None, timeout_seconds=30, directory=Path()):
    """Return the stdout of `command` on the base revision."""
    evaluator = EvaluatorCommand(f'({command}) > "$EVALFORGE_OUTPUT"', working_directory=directory)
    Path(".evalforge").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=".evalforge") as output,
        open_checkout(find_merge_base("main"), directory, setup) as checkout,
    ):
        launch = evaluator.launch(None, Path(output), timeout_seconds, checkout)
        return launch.results.read_text().strip()


def assert_refused(command, cause, setup=None):
    with pytest.raises(InputError, match=cause) as caught:
        run_control(command, setup)
    assert "--setup" in caught.value.fix
    assert "--control-with" in caught.value.fix


def read_tree(root):
    files = (path for path in root.rglob("*") if path.is_file() and ".evalforge" not in path.parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def create_environment(path):
    """Create a virtual environment, and return its site-packages."""
    venv.create(path, symlinks=True)
    return next(path.glob("lib/python*/site-packages"))


def wait_until(predicate):
    deadline = time.monotonic() + 20
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """A repository with an uncommitted change. No test may leave a temporary directory."""
    root, temporary = tmp_path / "project", tmp_path / "temporary"
    root.mkdir()
    temporary.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    git(root, "init", "--initial-branch=main")
    ignored = ".venv\nnode_modules\ndist\n.env\ndata\n__pycache__\n*.csv\n*_pb2.py\n.cache\n"
    write_files({".gitignore": ignored, "evaluate.py": PYTHON_EVALUATOR})
    write_files({"evaluate.cjs": NODE_EVALUATOR, "server.py": SERVER, "client.py": CLIENT})
    write_revision("base")
    commit(root)
    write_revision("change")
    yield root
    assert not list(temporary.glob("evalforge-*"))


@pytest.fixture(params=["project/.venv", "external"])
def environment(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def start_server(monkeypatch):
    processes = []

    def start(script="server.py"):
        processes.append(subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE))
        monkeypatch.setenv("PORT", processes[-1].stdout.readline().split()[1].decode())

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("style", ["pth", "finder", "egg-link"])
@pytest.mark.parametrize("launcher", ["PATH", "absolute", "script", "PYTHONPATH"])
def test_editable_install_imports_base(root, environment, style, launcher, monkeypatch):
    files = {
        "pth": {"_app.pth": f"{root}/src"},
        "finder": {
            "__editable__.app.pth": "import __editable___app_finder",
            "__editable___app_finder.py": SETUPTOOLS_FINDER.format(root=root),
        },
        "egg-link": {"app.egg-link": f"{root}/src\n.", "easy-install.pth": f"{root}/src"},
    }
    write_files(files[style], create_environment(environment))
    write_files({"bin/evaluate": f"#!{environment}/bin/python\n{PYTHON_EVALUATOR}"}, environment)
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    command = {
        "PATH": "python evaluate.py",
        "absolute": f"{environment}/bin/python evaluate.py",
        "script": "evaluate",
        "PYTHONPATH": "PYTHONPATH=. python evaluate.py",
    }[launcher]
    assert subprocess.getoutput(command) == "change"
    before = read_tree(root)
    assert run_control(command) == "base"
    assert read_tree(root) == before


def test_editable_install_in_isolated_mode_is_never_the_change(root, environment):
    origin = json.dumps({"url": root.as_uri(), "dir_info": {"editable": True}})
    files = {"_app.pth": f"{root}/src", "app-1.dist-info/direct_url.json": origin}
    write_files(files, create_environment(environment))
    if environment.is_relative_to(root):
        assert run_control(f"{environment}/bin/python -I evaluate.py") == "base"
    else:
        assert_refused(f"{environment}/bin/python -I evaluate.py", "-E or -I")


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_uv_run_imports_base_and_leaves_the_environment(root, environment, monkeypatch):
    backend = """
import os, zipfile
def build_editable(directory, *arguments, **keywords):
    with zipfile.ZipFile(directory + "/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.pth", os.path.abspath("src"))
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any")
        wheel.writestr("app-1.dist-info/RECORD", "app.pth,,\\napp-1.dist-info/METADATA,,\\n"
            "app-1.dist-info/WHEEL,,\\napp-1.dist-info/RECORD,,\\n")
    return "app-1-py3-none-any.whl"
"""
    project = '[project]\nname="app"\nversion="1"\n[build-system]\nrequires=[]\n'
    project += 'build-backend="backend"\nbackend-path=["."]'
    commit_to_base({"pyproject.toml": project, "backend.py": backend})
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_PYTHON", sys.executable)
    monkeypatch.setenv("UV_CACHE_DIR", str(root.parent / "uv"))
    if not environment.is_relative_to(root):
        monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(environment))
    assert subprocess.getoutput("uv run -q evaluate.py") == "change"
    before = read_tree(environment)
    assert run_control("uv run evaluate.py") == "base"
    assert run_control("uv run evaluate.py", "uv sync") == "base"
    assert read_tree(environment) == before


def test_regular_install_of_the_project_is_refused(root, environment):
    files = {
        "app/__init__.py": "REVISION = 'change'",
        "app-1.dist-info/direct_url.json": json.dumps({"url": root.as_uri(), "dir_info": {}}),
        "app-1.dist-info/RECORD": "app/__init__.py,,",
    }
    write_files(files, create_environment(environment))
    command = f"{environment}/bin/python evaluate.py"
    assert subprocess.getoutput(command) == "change"
    assert_refused(command, "installed from the working tree")
    assert run_control(command, 'echo "PYTHONPATH=$PWD/src" > "$EVALFORGE_ENV"') == "base"


def test_setup_with_pip_leaves_the_environment(root, environment, tmp_path):
    create_environment(environment)
    bundled = Path(venv.__file__).parents[1].glob("ensurepip/_bundled/pip-*.whl")
    pip = next(bundled, None) or pytest.skip("needs the pip of ensurepip")
    with zipfile.ZipFile(tmp_path / "app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.py", "")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("app-1.dist-info/RECORD", "")
    before = read_tree(environment)
    setup = f"{environment}/bin/python {pip}/pip install --no-index {wheel.filename}"
    if environment.is_relative_to(root):
        assert run_control(".venv/bin/python -c 'import app; print(1)'", setup) == "1"
    else:
        assert_refused("true", "installs into your environment", setup)
    assert read_tree(environment) == before


@pytest.mark.parametrize("name", ["project", "alias"])
def test_variables_and_command_paths_are_mapped(root, name, monkeypatch):
    (root.parent / "alias").symlink_to(root)
    path = root.parent / name
    monkeypatch.setenv("PYTHONPATH", f"/nonexistent:{path}/src")
    monkeypatch.setenv("PATH", f"{path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PROMPT", f"file://{path}/revision.txt")
    monkeypatch.setenv("HOME", str(root.parent))
    command = f"{PYTHON} evaluate.py; show-revision; cat ${{PROMPT#file://}}; echo; "
    command += f"sh ~/{name}/bin/show-revision; cd '{path}' && cat revision.txt"
    assert run_control(command).split() == ["base"] * 5


def test_paths_in_scripts_dotenv_and_symlinks_are_mapped(root):
    Path("link").symlink_to(root / "revision.txt")
    git(root, "add", "link")
    commit_to_base({"run.sh": f'. ./.env; cat "$PROMPT" {root}/revision.txt link'})
    write_files({".env": f"PROMPT={root}/revision.txt"})
    assert run_control("sh run.sh") == "base" * 3


def test_external_symlink_to_a_program_of_the_change_is_refused(root, tmp_path, monkeypatch):
    (tmp_path / "show-revision").symlink_to(root / "bin/show-revision")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert_refused("show-revision", "in the working tree")


@pytest.mark.parametrize(
    "statement",
    [
        "sys.path.insert(0, '{root}/src'); import evaluate",
        "open('{root}/revision.txt').read()",
        "open('{root}/revision.txt', 'w')",
        "subprocess.run([sys.executable, '{root}/src/app/__init__.py'])",
    ],
)
def test_absolute_path_in_python_source_is_refused(root, statement):
    commit_to_base({"main.py": f"import subprocess, sys; {statement.format(root=root)}"})
    assert_refused(f"{PYTHON} main.py || true", "in the working tree")
    assert Path("revision.txt").read_text() == "change"


def test_existing_sitecustomize_still_runs(tmp_path, monkeypatch):
    write_files({"site/sitecustomize.py": "print('customized')"}, tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert run_control(f"{PYTHON} -c pass") == "customized"


@needs_node
@pytest.mark.parametrize("loader", ["require", "import"])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_workspace_package_loads_from_base(root, loader, is_absolute):
    write_files({"node_modules/library/index.js": "exports.revision = require('app').revision"})
    Path("node_modules/app").symlink_to((root if is_absolute else Path("..")) / "packages/app")
    command = f"node evaluate.cjs {loader} app; node evaluate.cjs {loader} library"
    assert run_control(command).split() == ["base", "base"]


@needs_node
def test_node_path_is_mapped(root, monkeypatch):
    monkeypatch.setenv("NODE_PATH", f"{root}/packages")
    assert run_control("node evaluate.cjs require app") == "base"


@needs_node
@pytest.mark.parametrize("loader", ["require", "import", "read"])
def test_absolute_path_read_by_node_is_refused(root, loader):
    commit_to_base({"path.txt": f"{root}/packages/app/index.js"})
    assert_refused(f"node evaluate.cjs {loader} $(cat path.txt)", "in the working tree")


@needs_node
@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate.cjs require built",
        "evaluate.cjs import built",
        "evaluate.cjs require ./packages/built/dist",
        "evaluate.cjs import ./packages/built/dist/index.js",
        "packages/built/dist/index.js",
    ],
)
def test_node_build_output_needs_setup(arguments):
    commit_to_base({"packages/built/package.json": '{"main": "dist/index.js"}'})
    write_files({"packages/built/dist/index.js": "exports.revision = 'change'"})
    Path("node_modules").mkdir()
    Path("node_modules/built").symlink_to("../packages/built")
    assert_refused(f"node {arguments}", "may be built from the change")
    setup = "cp -R packages/app packages/built/dist"
    assert run_control(f"node {arguments}", setup) in ("base", "")


@pytest.mark.parametrize(
    "statement", ["import app_pb2", "import dist.app", "open('dist/prompt.txt')"]
)
def test_python_build_output_is_refused(statement):
    write_files({"app_pb2.py": "", "dist/app.py": "", "dist/prompt.txt": ""})
    assert_refused(f'{PYTHON} -c "{statement}"', "may be built from the change")


def test_checkout_has_ignored_inputs_but_no_change_or_output(root):
    write_files({".env": "KEY=1\n", "data/cases.txt": "cases\n", "results.csv": "change"})
    absent = ["dist/app.js", "src/__pycache__/a.pyc", ".cache/response", "untracked", "staged"]
    write_files(dict.fromkeys(absent, ""))
    git(root, "add", "staged")
    before = read_tree(root)
    command = f"cat .env data/cases.txt; ls {' '.join(absent)}; "
    command += "echo base | tee results.csv data/cases.txt .env revision.txt"
    assert run_control(command).split() == ["KEY=1", "cases", "base"]
    assert read_tree(root) == before
    with open_checkout(find_merge_base("main"), Path(), results=Path("*.csv")) as checkout:
        assert not checkout.map_path(Path("results.csv")).exists()


def test_setup_patches_only_its_copy_of_dependencies(capfd):
    write_files({"node_modules/library/index.js": "original"})
    setup = "echo building; echo patched > node_modules/library/index.js"
    assert run_control("cat node_modules/library/index.js", setup) == "patched"
    assert Path("node_modules/library/index.js").read_text() == "original"
    assert capfd.readouterr() == ("", "building\n")


@pytest.mark.parametrize(
    ("setup", "cause"), [("exit 3", "exit code 3"), ("echo x > $EVALFORGE_ENV", "invalid line")]
)
def test_failing_setup_is_reported(setup, cause):
    with pytest.raises(InputError, match=cause):
        run_control("true", setup)


def test_changed_lock_file_needs_setup():
    commit_to_base({"package-lock.json": "1", "other/uv.lock": "1"})
    os.utime("package-lock.json", (0, 0))
    write_files({"other/uv.lock": "2"})
    assert run_control("cat ../revision.txt", directory=Path("src")) == "base"
    write_files({"other/uv.lock": "1", "package-lock.json": "2"})
    assert_refused("true", "package-lock.json` changed")
    assert run_control("cat package-lock.json", "true") == "1"


@needs_proc
def test_running_server_needs_setup_that_redirects_the_control(start_server, monkeypatch):
    start_server()
    command = f"{PYTHON} client.py"
    assert_refused(command, "listens on port")
    assert_refused(command, "listens on port", "true")
    assert run_control(command, START_SERVER) == "base"
    wait_until(lambda: has_exited(Path(os.environ["PID_FILE"]).read_text()))
    monkeypatch.setenv("NAME", "UNUSED")
    assert_refused(command, "connected to the working tree's server", START_SERVER)
    if shutil.which("node"):
        command = "node -e \"fetch('http://127.0.0.1:' + process.env.PORT).catch(() => {})\""
        assert_refused(command, "connected to the working tree's server", START_SERVER)


@needs_proc
def test_setup_server_that_exports_no_address_is_refused():
    assert_refused("true", "answer for the change", f"EVALFORGE_ENV=/dev/null; {START_SERVER}")


@needs_proc
def test_language_server_is_ignored(start_server, tmp_path):
    write_files({"pyright-langserver": SERVER}, tmp_path)
    start_server(tmp_path / "pyright-langserver")
    assert run_control("cat revision.txt") == "base"


def test_adapter_server_needs_an_exported_address(monkeypatch):
    monkeypatch.setenv("APP_URL", "http://app.invalid:1")
    setup = "echo APP_URL=http://app.invalid:2 > $EVALFORGE_ENV"
    with open_checkout(find_merge_base("main"), Path(), setup) as checkout:
        for server in ("{{env.APP_URL}}/chat", "http://app.invalid:1/chat"):
            assert checkout.isolate("true", os.environ, [server])[1]["APP_URL"].endswith(":2")
        with pytest.raises(InputError, match="same server"):
            checkout.isolate("true", os.environ, [server, "http://app.invalid:10/chat"])


def test_submodule_is_at_the_base_commit(root):
    library = root / "library"
    write_files({"revision.txt": "base", ".gitignore": ".env", ".env": "key"}, library)
    git(library, "init")
    commit(library)
    git(root, "add", "library")
    git(root, "commit", "--message=Add a submodule")
    write_files({"revision.txt": "change"}, library)
    commit(library)
    assert run_control("cat library/revision.txt library/.env") == "basekey"
    shutil.rmtree(library / ".git")
    with pytest.raises(InputError, match="submodule `library`"):
        run_control("true")


def test_git_works_in_the_checkout_and_runs_no_hook(root, tmp_path, monkeypatch):
    hook = f"#!/bin/sh\ntouch {tmp_path}/hook-ran"
    names = "post-checkout", "post-index-change", "reference-transaction", "fsmonitor"
    write_files(dict.fromkeys(names, hook), root / ".git/hooks")
    git(root, "config", "core.fsmonitor", str(root / ".git/hooks/fsmonitor"))
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))
    before = read_tree(root)
    output = run_control("git status --porcelain; git log --format=%H; git tag control")
    assert output == git(root, "rev-parse", "main")
    assert (read_tree(root), (tmp_path / "hook-ran").exists()) == (before, False)


def test_subdirectory_of_a_linked_worktree(root, tmp_path, monkeypatch):
    git(root, "worktree", "add", "-b", "change", str(tmp_path / "linked tree"))
    monkeypatch.chdir(tmp_path / "linked tree")
    write_revision("change")
    commit(".")
    write_files({".env": "key"})
    command = f"cat ../.env '{Path.cwd()}/revision.txt'; git show HEAD:revision.txt"
    monkeypatch.chdir("src")
    assert run_control(command) == "keybasebase"


def test_merge_base_errors_have_a_fix(root, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="git fetch origin"):
        find_merge_base("origin/main")
    git(root, "switch", "--create", "change")
    commit(root)
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", root.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(InputError, match="--unshallow"):
        find_merge_base("origin/main")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="--against needs a git checkout"):
        find_merge_base("main")


@needs_proc
def test_timeout_ends_the_command_and_the_daemons_of_setup():
    setup = "setsid sleep 60 & echo $! >> $PID_FILE"
    with pytest.raises(InputError, match="did not finish"):
        run_control("sleep 60 & echo $! >> $PID_FILE; wait", setup, timeout_seconds=0.5)
    wait_until(lambda: all(map(has_exited, Path(os.environ["PID_FILE"]).read_text().split())))


@needs_proc
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("is_setup", [False, True])
def test_signal_leaves_no_process_or_directory(number, is_setup):
    pid_file, job = Path(os.environ["PID_FILE"]), "sleep 60 & echo $! >> $PID_FILE"
    setup = f"{job}; {job}; wait" if is_setup else job
    program = f"""
import signal, sys
from evalforge_ci.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.exit(main(["run", "--command", "{job}; wait", "--results", "results.csv",
               "--against", "main", "--setup", "{setup}"]))
"""
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        try:
            wait_until(lambda: pid_file.exists() and len(pid_file.read_text().split()) == 2)
        finally:
            process.send_signal(number)
    assert process.returncode
    wait_until(lambda: all(map(has_exited, pid_file.read_text().split())))


def test_run_blocks_a_regression_behind_an_editable_install(root, environment, cli, monkeypatch):
    monkeypatch.chdir(root)
    evaluator = """
import os, re
from app import REVISION
print("id,correct")
for number in range(20):
    if re.search(os.environ["EVALFORGE_PATTERN"], f"q{number}"):
        print(f"q{number},{'fail' if (number, REVISION) == (3, 'change') else 'pass'}")
"""
    commit_to_base({"evaluate.py": evaluator})
    write_files({"_app.pth": f"{root}/src"}, create_environment(environment))
    command = f"{environment}/bin/python evaluate.py > {root}/results.csv"
    result = cli("run", "--command", command, "--results", "results.csv", "--against", "main")
    assert (result.code, result.out.startswith("BLOCKED: 1 case broke.")) == (1, True)
