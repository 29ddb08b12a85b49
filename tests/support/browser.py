"""Headless Chromium and Firefox, for the page that `explain --html` writes.

Both are driven over WebDriver BiDi, so they get the same keys, mouse and fingers.
"""

import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

BROWSERS = ["chromium", "firefox"]
CHROMIUM_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
FIREFOX_PREFERENCES = {
    "app.update.disabledForTesting": True,
    "browser.startup.page": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "dom.w3c_touch_events.enabled": 1,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
}
KEYS = {
    "Tab": "\ue004",
    "Enter": "\ue007",
    "Escape": "\ue00c",
    "End": "\ue010",
    "Up": "\ue013",
    "Down": "\ue015",
}
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done())))"
PATIENCE_SECONDS = 120

Point = tuple[float, float]


@contextmanager
def launch(name: str) -> Iterator["Browser"]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command, wanted = chromium() if name == "chromium" else firefox(profile)
        # A pipe that nobody reads would fill up, and stall the browser.
        log = Path(profile, "log")
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output)
        try:
            address = f"ws://127.0.0.1:{port_of(process, log)}/session"
            with connect(address, proxy=None, max_size=None, ping_interval=None) as socket:
                browser = Browser(socket, wanted)
                try:
                    yield browser
                finally:
                    browser.send("session.end")
        finally:
            process.terminate()
            process.wait()


def chromium() -> tuple[list[str], dict[str, Any]]:
    options = {"binary": program("chromium"), "args": CHROMIUM_FLAGS}
    return [program("chromedriver"), "--port=0"], {"goog:chromeOptions": options}


def firefox(profile: str) -> tuple[list[str], dict[str, Any]]:
    lines = [f'user_pref("{key}", {json.dumps(value)});' for key, value in FIREFOX_PREFERENCES.items()]
    Path(profile, "user.js").write_text("\n".join(lines))
    flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    return [program("firefox-esr", "firefox"), *flags], {}


def program(*names: str) -> str:
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"these tests need `{names[0]}` on PATH"
    return path


def port_of(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := re.search(rb"(?:successfully on port |on ws://127.0.0.1:)(\d+)\D", log.read_bytes())):
        assert process.poll() is None and time.monotonic() < deadline, f"no browser: {log.read_bytes()!r}"
        time.sleep(0.05)
    return found[1].decode()


class Browser:
    """One tab. Elements are named by a selector and, optionally, some of their text."""

    def __init__(self, socket: ClientConnection, capabilities: dict[str, Any]):
        self.socket = socket
        self.sent = 0
        self.messages: list[str] = []
        self.requests: list[str] = []
        self.send("session.new", capabilities={"alwaysMatch": {"webSocketUrl": True, **capabilities}})
        self.tab = self.send("browsingContext.create", type="tab")["context"]
        self.send(
            "session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"], contexts=[self.tab]
        )

    def send(self, method: str, **params: Any) -> Any:
        self.sent += 1
        self.socket.send(json.dumps({"id": self.sent, "method": method, "params": params}))
        while True:
            message = json.loads(self.socket.recv(PATIENCE_SECONDS))
            if message.get("id") == self.sent:
                assert message["type"] == "success", message
                return message["result"]
            if message.get("method") == "log.entryAdded":
                self.messages.append(message["params"]["text"])
            elif message.get("method") == "network.beforeRequestSent":
                self.requests.append(message["params"]["request"]["url"])

    def open(self, path: Path, fragment: str = "", size: tuple[int, int] = (1280, 720)) -> None:
        self.send("browsingContext.navigate", context=self.tab, url="about:blank", wait="complete")
        self.send(
            "browsingContext.setViewport", context=self.tab, viewport={"width": size[0], "height": size[1]}
        )
        self.send("browsingContext.navigate", context=self.tab, url=path.as_uri() + fragment, wait="complete")
        self.run(PAINTED)

    def run(self, script: str) -> Any:
        """The value of a JavaScript expression, which may be a promise."""
        expression = f"Promise.resolve({script}).then(value => JSON.stringify(value ?? null))"
        target = {"context": self.tab}
        answer = self.send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", (script, answer["exceptionDetails"]["text"])
        return json.loads(answer["result"]["value"])

    def each(self, selector: str, expression: str, text: str = "") -> list[Any]:
        """An expression of `it`, for each element."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        chosen = f"{found}.filter(it => it.textContent.includes({json.dumps(text)}))"
        return list(self.run(f"{chosen}.map(it => {expression})"))

    def texts(self, selector: str) -> list[str]:
        return self.each(selector, "it.textContent")

    def text(self, selector: str) -> str:
        return " ".join(self.texts(selector))

    def bounds(self, selector: str, text: str = "") -> dict[str, float]:
        return dict(self.each(selector, "it.getBoundingClientRect()", text)[0])

    def middle(self, selector: str, text: str = "") -> Point:
        bounds = self.bounds(selector, text)
        return bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2

    def is_exposed(self, selector: str, text: str = "") -> bool:
        """Whether the element's middle is on screen, with nothing over it."""
        x, y = self.middle(selector, text)
        return bool(self.each(selector, f"it.contains(document.elementFromPoint({x}, {y}))", text)[0])

    def act(self, *sources: dict[str, Any]) -> None:
        self.send("input.performActions", context=self.tab, actions=sources)
        self.run(PAINTED)

    def press(self, *keys: str) -> None:
        """Each is a character, or one of `KEYS`."""
        strokes = [
            {"type": kind, "value": KEYS.get(key, key)} for key in keys for kind in ("keyDown", "keyUp")
        ]
        self.act({"type": "key", "id": "keys", "actions": strokes})

    def drag(self, *paths: list[Point], by: str = "mouse") -> None:
        """Presses at the start of each path and follows them all at once, by `mouse` or `touch`."""

        def source(number: int, path: list[Point]) -> dict[str, Any]:
            first, *rest = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in path]
            # A finger that is lifted while it moves starts a fling, and the next tap only stops that.
            halt = [{"type": "pause", "duration": 200}] if rest and by == "touch" else []
            down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
            actions = [first, down, *rest, *halt, up]
            return {
                "type": "pointer",
                "id": f"{by}{number}",
                "parameters": {"pointerType": by},
                "actions": actions,
            }

        self.act(*(source(number, path) for number, path in enumerate(paths)))

    def click(self, selector: str, text: str = "", by: str = "mouse") -> None:
        self.each(selector, "it.closest('aside') && it.scrollIntoView({block: 'nearest'})", text)
        assert self.is_exposed(selector, text), f"{selector} {text} is covered or off screen"
        # A tap's click may come some time after the finger is lifted.
        self.run("void (window.clicked = new Promise(done => addEventListener('click', () => done(), true)))")
        self.drag([self.middle(selector, text)], by=by)
        # Chromium at times makes no click of the first tap after a gesture.
        soon = "Promise.race([clicked.then(() => true), new Promise(done => setTimeout(done, 5000))])"
        if by == "touch" and not self.run(soon):
            self.drag([self.middle(selector, text)], by=by)
        self.run(f"clicked.then(() => {PAINTED})")

    def travel(self, steps: int) -> None:
        """Goes back or forward in the history."""
        changed = (
            f"new Promise(done => {{ addEventListener('hashchange', () => done()); history.go({steps}) }})"
        )
        self.run(f"{changed}.then(() => {PAINTED})")
