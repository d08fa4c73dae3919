"""Headless Chromium, driven over its debugging pipe: no port, no driver, no dependency."""

import json
import os
import select
import shutil
import subprocess
from contextlib import suppress

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
_KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowDown": 40}
_TIMEOUT_SECONDS = 60


def find_executable():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None) if os.name == "posix" else None


class Browser:
    def __init__(self, executable, profile_directory):
        flags = [*_FLAGS, f"--user-data-dir={profile_directory}"]
        flags += ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads commands from descriptor 3 and writes responses to 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", executable, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._buffer, self._last_id, self._session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()

    def call(self, method, **params):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._read_message()).get("id") != self._last_id:
            pass
        assert "error" not in message, message
        return message["result"]

    def open_file(self, path, *, width=1200, height=900, scheme="light", scripts=True):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.get_events("Page.loadEventFired"):
            self._read_message()

    def go_back(self):
        self.events.clear()
        history = self.call("Page.getNavigationHistory")
        previous = history["entries"][history["currentIndex"] - 1]
        self.call("Page.navigateToHistoryEntry", entryId=previous["id"])
        while not (
            self.get_events("Page.navigatedWithinDocument")
            or self.get_events("Page.frameNavigated")
        ):
            self._read_message()
        loaded = "new Promise(function wait(done) { setTimeout(() => "
        loaded += "document.readyState == 'complete' ? done() : wait(done)) })"
        self.call("Runtime.evaluate", expression=loaded, awaitPromise=True)

    def get_events(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        response = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def get_visible_texts(self, selector):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.filter(e => e.checkVisibility()).map(e => e.textContent)")

    def focus_element(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def press_key(self, key):
        keys = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **keys)
        self.call("Input.dispatchKeyEvent", type="keyUp", **keys)

    def type_text(self, text):
        self.call("Input.insertText", text=text)

    def _read_message(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], _TIMEOUT_SECONDS)[0], (
                "Chromium timed out"
            )
            chunk = self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has exited"
            self._buffer += chunk
        raw, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(raw)
        if "method" in message:
            self.events.append(message)
        return message
