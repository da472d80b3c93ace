"""The page on a phone, at a site with many long-named sensors that report only on change."""

import re
import signal

import pytest

from iobt_edge.control.keys import KEY_FILE, page_link, read_key
from tests.support.broker import MOSQUITTO, free_port
from tests.support.browser import chromium, press, visit

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect

CONFIG = """
sources = [{ preset = "zigbee2mqtt" }]
tasks = { compressor_operating_state = {}, fan.kind = "regression", occupancy_of_the_hall = {} }
"""
SENSORS = [f"building_7_north_compressor_hall_flow_meter_{number:02}" for number in range(60)]
LONG_CHANNEL = "temperature_of_the_drive_end_bearing"
PHONE = {"width": 390, "height": 800}

CUT_NAMES = """() => [...document.querySelectorAll(".name")].filter((name) => {
    const text = document.createRange();
    text.selectNodeContents(name);
    const box = name.closest("h1, h3, p, button, li, th, div").getBoundingClientRect();
    return text.getBoundingClientRect().right > box.right + 1;
}).map((name) => name.textContent)"""
IS_SQUEEZED = """(select) => {
    const free = Object.assign(select.cloneNode(true), { style: "position: fixed" });
    select.after(free);
    const squeezed = select.offsetWidth < free.offsetWidth;
    free.remove();
    return squeezed;
}"""
SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
    return document.getElementById("connection").textContent;
}"""


def test_a_wide_site_is_legible_and_is_never_shown_as_better_than_it_is(
    launch, broker, probe, tmp_path
):
    def report(sensors, pressure):
        for sensor in sensors:
            probe.publish(f"zigbee2mqtt/{sensor}", {"pressure": pressure, LONG_CHANNEL: 21.5})

    (config := tmp_path / "site.toml").write_text(CONFIG)
    port = free_port()
    daemon = launch(broker.url, "--config", config, period=0.2, http=f"127.0.0.1:{port}")
    daemon.wait_for_log('"online"')
    report(SENSORS, 1013.1)
    link = page_link("127.0.0.1", port, read_key(daemon.state_dir / KEY_FILE))
    with chromium() as browser, visit(browser, link, viewport=PHONE) as page:
        connection, notices, visits = map(page.locator, ["#connection", "#notices", "#visits"])
        card = page.locator(".sensor").first
        expect(visits).to_contain_text("No fault found in 60 sensors")
        page.get_by_label("New class").fill("idle")
        press(page, "Add and start")
        counted = re.compile(r"Labelling as idle(1 frame|[2-9] frames) so far")  # it soon passes 1
        expect(page.locator(".running")).to_contain_text(counted)
        report(SENSORS, 1013.4)
        expect(card.locator(".latest")).to_have_text("1,013.4")
        expect(card).to_contain_text(re.compile(r"1,013.1 to 1,013.4reported"))
        card.get_by_role("combobox").select_option(LONG_CHANNEL)
        assert not card.get_by_role("combobox").evaluate(IS_SQUEEZED)
        expect(card.locator(".latest")).to_have_text("21.5")

        for sensor in SENSORS[:4]:
            probe.publish(f"zigbee2mqtt/{sensor}/availability", {"state": "offline"})
        expect(visits.locator(".big")).to_have_text("4 sensors")
        expect(visits.locator("li > .muted")).to_contain_text([" · "] * 3)  # each has its reason
        assert page.evaluate(CUT_NAMES) == []
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert (
            len({tab.bounding_box()["height"] for tab in page.locator("#tasks button").all()}) == 1
        )
        press(page, "and 1 more", within="#visits")
        expect(page.locator(".sensor h3")).to_have_text(SENSORS[:4])
        report(SENSORS[:4], 1013.2)
        press(page, "All")
        page.get_by_label("Find a sensor").fill("42 flow meter ")
        expect(page.locator(".sensor h3")).to_have_text([SENSORS[42]])

        assert [page.evaluate(SET_HIDDEN, hidden) for hidden in (True, False)] == ["Not live"] * 2
        expect(connection).to_have_text("Live")

        broker.stop()
        expect(connection).to_have_text("No broker connection")
        expect(page.locator("#prediction")).to_contain_text("Last predictionidle")
        expect(page.locator("#prediction")).not_to_contain_text("confidence")
        expect(page.locator(".running")).to_contain_text("Waiting for readings")
        expect(card).to_contain_text("no readings can come")
        expect(visits.locator(".big")).to_have_text("Unknown")
        page.locator("#tasks [value=fan]").click()
        page.get_by_label("True number").fill("5")
        press(page, "Label now")  # the frame has only values from before the outage
        expect(page.locator("#toast")).to_contain_text("Not done. No readings are coming")
        page.locator("#tasks button").first.click()
        if MOSQUITTO:
            broker.start("allow_anonymous false")
            expect(notices).to_contain_text("The broker refused the login")

        daemon.stop(signal.SIGTERM)
        broker.restart()
        daemon.start()
        expect(connection).to_have_text("No readings")
        expect(notices).to_contain_text("No sensor is reporting")
        expect(visits.locator(".big")).to_have_text("Unknown")
        expect(card).to_contain_text("no report since the daemon started")
        expect(page.locator("#timeline")).to_contain_text(re.compile(r"and 1 more"))
        expect(page.locator("#timeline")).to_contain_text("Broker lost")
        expect(page.locator(".chart .labelled")).to_have_attribute("d", re.compile("M"))
