"""Debian's Chromium, driven over its DevTools pipe."""

import itertools
import json
import os
import signal
import subprocess

import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.html.page import render
from support.requirements import require_program

_SIDEWAYS = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
_FLAGS = [
    "--headless",
    "--no-sandbox",  # Tests run as root, where Chromium has none.
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab. `events` holds what the browser has announced since the page was opened."""

    def __init__(self, process):
        self._process = process
        self._numbers = itertools.count(1)
        self._unread = b""
        self._session = {}
        self.events = []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Log", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)

    def open(self, path, width=1200, height=900, scheme="light"):
        window = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **window)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])
        self.events.clear()
        loader = self.call("Page.navigate", url=path.as_uri())["loaderId"]
        while not any(
            (event["name"], event["loaderId"]) == ("load", loader)
            for event in self.announced("Page.lifecycleEvent")
        ):
            self._receive()

    def announced(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="e.textContent.trim()"):
        """The value of an expression in `e`, for each element that matches."""
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def call(self, method, **params):
        number = next(self._numbers)
        request = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != number:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has exited"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    home = tmp_path_factory.mktemp("chromium")
    chromium = [require_program("chromium"), *_FLAGS, f"--user-data-dir={home}"]
    with subprocess.Popen(
        ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh", *chromium],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "HOME": str(home), "TMPDIR": str(home)},
        start_new_session=True,
    ) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def show(browser, tmp_path):
    """show(profile or page, width=, scheme=) -> its path, once it has opened without a fault"""

    def show(what, **window):
        path = tmp_path / "report.html"
        page = what if isinstance(what, str) else render(what, diagnose(what))
        path.write_text(page, encoding="ascii")
        browser.open(path, **window)
        requests = browser.announced("Network.requestWillBeSent")
        assert [each["request"]["url"] for each in requests] == [path.as_uri()]
        assert not browser.announced("Log.entryAdded") + browser.announced(
            "Runtime.exceptionThrown"
        )
        assert browser.evaluate(_SIDEWAYS) == 0
        return path

    return show
