"""A real daemon's page, in Chromium. The tests share the daemon, and each uses a different task."""

import json
import random
import re
import socket
import threading
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO
from urllib.parse import urlsplit

import pytest

from iobt_edge.cli.main import main
from iobt_edge.control.keys import make_key
from tests.support.broker import BrokerProcess
from tests.support.browser import chromium, press, visit
from tests.support.client import Probe
from tests.support.daemon import ROOT, DaemonProcess

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

CONFIG = """
max_label_duration = 300
tasks = { door = {}, names = {}, load.kind = "regression", level.kind = "regression", foreign = {} }
alarms.left_open = { task = "door", when = "open", raise_after = 0.1 }
"""
HOSTILE = '<img src=x onerror="document.title=1">.%2E&amp;'
SENSORS = ["hinge", "latch", "__proto__", HOSTILE]
REBOUND = "rebound.test"  # another site's name, once it has been pointed at the gateway
TAP_EACH = "selectors => selectors.forEach(each => document.querySelector(each).click())"


class Gateway:
    """A daemon whose HTTP port is taken at first, and sensors that follow a door."""

    def __init__(self, stack, folder):
        self.door, self._stopped = 0, threading.Event()
        broker = BrokerProcess(folder)
        stack.callback(broker.stop)
        broker.start()
        self.probe = stack.enter_context(Probe(broker.port, [f"{ROOT}/#"]))
        (config := folder / "site.toml").write_text(CONFIG)
        with socket.create_server(("127.0.0.1", 0)) as blocker:
            self.port = blocker.getsockname()[1]
            self._http = f"127.0.0.1:{self.port}"
            daemon = DaemonProcess(broker.url, "--config", config, period=0.04, http=self._http)
            self.daemon = stack.enter_context(closing(daemon))
            daemon.wait_for_log("cannot serve HTTP")
            self.probe.wait(f"{ROOT}/prediction/door")
        sensors = threading.Thread(target=self._report)
        sensors.start()
        stack.callback(sensors.join)
        stack.callback(self._stopped.set)
        daemon.wait_for_log("serving HTTP")

    def link(self, task="door"):
        with redirect_stdout(StringIO()) as printed:
            flags = ["--state-dir", str(self.daemon.state_dir), "--http", self._http]
            assert main(["ctl", "page", *flags]) == 0
        return f"{printed.getvalue().strip()}#task={task}"

    def _report(self):
        rng = random.Random(0)
        while not self._stopped.wait(0.02):
            for sensor in SENSORS:
                reading = {"<i>level": rng.gauss(self.door, 0.1)}
                self.probe.publish(f"sensors/{sensor}", reading, qos=0)


@pytest.fixture(scope="module")
def browser():
    with chromium(f"--host-resolver-rules=MAP {REBOUND} 127.0.0.1") as browser:
        yield browser


@pytest.fixture(scope="module")
def gateway(browser, tmp_path_factory):
    with ExitStack() as stack:
        gateway = Gateway(stack, tmp_path_factory.mktemp("gateway"))
        yield gateway
    assert not [line for line in gateway.daemon.lines if "internal error" in line]


def add_class(page, name):
    page.get_by_label("New class").fill(name)
    press(page, "Add and start")
    expect(page.locator(".running .name")).to_have_text(name)


def drag_across_chart(page):
    page.locator(".chart").scroll_into_view_if_needed()
    box = page.locator(".chart .plot").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(0, box["y"] + 5)
    page.mouse.up()


def test_an_operator_teaches_corrects_the_past_and_quarantines(browser, gateway):
    probe, enough = gateway.probe, re.compile(r"\d\d+ frames")
    with visit(browser, gateway.link()) as page:
        expect(page.locator("#notices")).to_contain_text("No labels yet")
        add_class(page, "shut")
        with visit(browser, gateway.link()) as other:  # it sees the label, capped, and stops it
            expect(other.locator(".running")).to_contain_text(re.compile(r"shut.*in 5\smin"))
            expect(other.locator(".classes button")).to_contain_text(enough)
            press(other, "Stop")
        expect(page.locator(".running")).to_have_count(0)

        gateway.door = 1
        add_class(page, "open")
        expect(page.locator(".classes [value=open]")).to_contain_text(enough)
        press(page, "Stop")
        expect(page.locator("#prediction .big")).to_have_text("open")
        expect(page.locator(".advice")).to_contain_text("shut (1 of 3 runs), open (1 of 3 runs)")
        expect(page.locator("#notices")).to_contain_text("Alarm: left_open")
        gateway.door = 0
        expect(page.locator("#prediction .big")).to_have_text("shut")
        expect(page.locator("#timeline")).to_contain_text("Alarm left_open raised")
        expect(page.locator("#notices")).not_to_contain_text("Alarm")

        used = page.locator(".grid tbody .name").first.inner_text()
        press(page, f"Quarantine {used}")
        expect(page.locator("#visits .big")).to_have_text(used)
        expect(page.locator(".grid i.lost").first).to_be_visible()
        expect(page.locator(".grid th.regrown").first).to_be_visible()
        probe.wait(f"{ROOT}/prediction/door", lambda prediction: prediction["distrusted"])
        expect(page.get_by_role("button", name=f"Release {used}")).to_be_enabled()
        page.keyboard.press("Enter")  # its button kept the focus
        expect(page.locator("#visits .big")).to_have_text("None")
        expect(page.locator("#timeline")).to_contain_text("released by an operator")

        toast, classes = page.locator("#toast"), page.locator(".classes .name")
        page.get_by_text("Rename, merge or delete a class").click()
        drag_across_chart(page)
        press(page, "Unlabel range")
        expect(page.locator("dialog")).to_contain_text(re.compile(r"Unlabel (\d+) of \1 labelled"))
        press(page, "Cancel")
        press(page, "Unlabel range")
        expect(classes).to_have_text(["shut", "open"])  # asking changes nothing
        press(page, "Unlabel")
        expect(page.locator("#teach")).to_contain_text(re.compile(r"\D0 frames in memory"))
        expect(page.locator(".advice")).to_contain_text("whatever is happening now")
        press(page, "Undo")
        expect(classes).to_have_text(["shut", "open"])

        page.get_by_label("Class", exact=True).fill("ajar")
        page.get_by_label("From", exact=True).fill("2020-01-01T00:00")
        press(page, "Label range")
        expect(toast).to_contain_text(
            re.compile(r"Labelled \d\d+ frames as ajar. There were no re")
        )
        expect(classes).to_have_text(["ajar"])  # those that it replaced are gone
        page.get_by_text("Labels that were sent").click()
        press(page, "Take back", within=".sent li:has-text('ajar')")
        expect(classes).to_have_text(["shut", "open"])
        expect(page.locator(".sent li").first).to_contain_text("taken back")

        expect(page.get_by_label("New name")).to_be_visible()  # still, though it had no classes
        for old in "shut", "open":
            page.get_by_label("Class to change").select_option(old)
            page.get_by_label("New name").fill("closed")
            press(page, "Rename")
            expect(classes).to_have_text(["closed", "open"])
        press(page, "Merge")
        expect(classes).to_have_text(["closed"])
        press(page, "Undo")
        expect(classes).to_have_text(["closed", "open"])
        page.get_by_label("Class to change").select_option("open")
        press(page, "Delete class")
        press(page, "Delete")
        expect(classes).to_have_text(["closed"])


def test_a_number_is_taught_and_no_slip_does_harm(browser, gateway):
    with visit(browser, gateway.link("load"), viewport={"width": 360, "height": 700}) as page:
        toast = page.locator("#toast")
        page.get_by_label("True number").fill("1e31")
        press(page, "Label now")
        expect(toast).to_contain_text("must be a number within")

        page.locator(".moments button").first.click()  # there are some before any label
        page.get_by_label("Number", exact=True).fill("1013.4")
        press(page, "Label range")
        expect(page.locator("#prediction .big")).to_have_text("1,013.4")
        press(page, "Undo")
        expect(page.locator("#prediction .big")).to_have_text("None")
        page.get_by_label("To", exact=True).fill("2099-01-01T00:00")
        press(page, "Label range")
        expect(toast).to_contain_text("Not done. The To time is still to come")
        expect(page.locator(".running")).to_have_count(0)

        page.get_by_label("True number").fill("12.5")
        press(page, "Hold")
        expect(page.locator("#prediction .big")).to_have_text("12.5")
        expect(page.locator(".expected-score")).to_contain_text("To expect once labels stop")
        page.locator("#tasks [value=level]").click()
        expect(page.locator("#notices")).to_contain_text("A label is running on load")
        for field in "True number", "Number", "From":
            expect(page.get_by_label(field, exact=True)).to_have_value("")
        press(page, "Stop load")
        expect(page.locator("#notices")).not_to_contain_text("A label is running")

        # Whichever button the second half of a double tap lands on, it does nothing.
        expect(page.get_by_role("button", name="Quarantine latch")).to_be_enabled()
        page.evaluate(TAP_EACH, [".sensor [value=latch]", ".sensor [value=hinge]"])
        expect(page.get_by_role("button", name="Release latch")).to_be_enabled()
        expect(page.locator("#visits .big")).to_have_text("latch")
        expect(page.locator(".sensor h3")).to_have_text(sorted(SENSORS))  # and no card has moved
        page.evaluate(TAP_EACH, ["#visits [data-action=list]", ".sensor [value=hinge]"])  # scrolls
        expect(page.locator(".sensor h3")).to_have_text(["latch"])
        press(page, "Release latch")
        expect(page.locator("#visits .big")).to_have_text("None")


def test_hostile_names_are_shown_as_text_and_fit_a_phone(browser, gateway):
    names = ["</span><script>document.title=1</script>", "constructor", "W" * 200]
    with visit(browser, gateway.link("names"), viewport={"width": 360, "height": 700}) as page:
        for name in names:
            add_class(page, name)
            expect(page.locator(".running")).not_to_contain_text(re.compile(r"\b0 frames so far"))
        press(page, "Stop")
        page.locator(".classes [value=constructor]").dblclick(delay=300)
        expect(page.get_by_role("button", name="Stop")).to_be_enabled()  # it still runs
        press(page, "Stop")
        expect(page.locator(".classes .name")).to_have_text(names)
        expect(page.locator(".sensor h3")).to_have_text(sorted(SENSORS))
        expect(page.locator(".spark .name").first).to_have_text("<i>level")
        assert page.locator("main :is(img, script)").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.get_by_label("Find a sensor").fill(">.%2e")
        expect(page.locator(".sensor h3")).to_have_text([HOSTILE])
        press(page, f"Quarantine {HOSTILE}")
        expect(page.locator("#visits .big")).to_have_text(HOSTILE)
        press(page, f"Release {HOSTILE}")
        expect(page.locator("#visits .big")).to_have_text("None")


FOREIGN_SCRIPT = """async (root) => {
    const body = JSON.stringify({task: "foreign", value: "forged"});
    const headers = {"Content-Type": "application/json"};
    const attempts = await Promise.allSettled([
        fetch(root),
        fetch(root + "live"),
        fetch(root + "command/label", {method: "POST", headers, body}),
        fetch(root + "command/label", {method: "POST", headers, body, mode: "no-cors"}),
    ]);
    const frame = Object.assign(document.createElement("iframe"), {src: root});
    await new Promise((loaded) => { frame.onload = loaded; document.body.append(frame); });
    return attempts.map((attempt) => attempt.value?.ok ?? false);
}"""


def test_another_site_can_neither_read_nor_command(browser, gateway, tmp_path):
    root = gateway.link().partition("#")[0]
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as neighbour,
        visit(browser, gateway.link("foreign")) as page,
    ):
        expect(page.locator("#connection")).to_have_text("Live")
        threading.Thread(target=neighbour.serve_forever, args=[0.01], daemon=True).start()
        tab = page.context.new_page()
        tab.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        assert tab.evaluate(FOREIGN_SCRIPT, root) == [False] * 4  # though it knows the link
        assert tab.frames[1].locator("#connection").count() == 0
        neighbour.shutdown()

        for path in "/", "/live", "/page/live":
            assert tab.goto(f"http://{REBOUND}:{gateway.port}{path}").status == 403
        assert not page.context.cookies()

    gateway.probe.publish(f"{ROOT}/request/status", {"id": 1})
    tasks = gateway.probe.wait(f"{ROOT}/response/status")["result"]["tasks"]
    assert tasks["foreign"]["classes"] == {}


def test_without_the_token_a_visitor_is_told_how_to_get_it(browser, gateway):
    old = gateway.link()
    with visit(browser, f"http://127.0.0.1:{gateway.port}/") as page:
        expect(page.locator("pre")).to_have_text("iobt-edge ctl page")
        page.goto(old)
        expect(page.locator("#connection")).to_have_text("Live")
        make_key(gateway.daemon.state_dir / "control.key")
        expect(page.locator("#notices")).to_contain_text("This link no longer works")
        press(page, "Quarantine hinge")
        expect(page.locator("#toast")).to_contain_text("Not done. This link no longer works")
        page.goto(gateway.link())
        expect(page.locator("#connection")).to_have_text("Live")

    token = urlsplit(old).path.split("/")[2]
    assert token not in json.dumps(gateway.daemon.lines) + repr(dict(gateway.probe.heard))
