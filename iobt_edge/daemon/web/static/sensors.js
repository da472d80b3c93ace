// A card for each sensor on the current page of the list.

import { h } from "./dom.js";
import { count, number, percent, plain, span, timeOf } from "./format.js";
import { chartOf, spanName } from "./history.js";
import { plot, sensorPlot, shade } from "./plots.js";
import { badge, choice, empty, heading, name, sensor, styleOf } from "./widgets.js";

const FILTERS = { all: "All", troubled: "Need a visit", used: "In use", unneeded: "Unneeded" };
const JUST_NOW = 2; // seconds

export function sensors(state) {
  const {
    sensors: { cards, found, skip, size },
    view,
  } = state;
  const search = { type: "search", name: "find", maxlength: 200, placeholder: "Find a sensor" };
  const filters = view.show in FILTERS ? FILTERS : { ...FILTERS, unfamiliar: "Unusual" };
  const pageButton = (text, to, possible) =>
    h("button", { "data-action": "skip", "data-key": text, value: to, disabled: !possible }, text);
  const chart = chartOf(state);
  const period = chart?.end ? `up to ${timeOf(chart.end, state.clock)}` : "up to now";
  return [
    heading(
      "Sensors",
      h("input", { ...search, "aria-label": search.placeholder }),
      h(
        "div.choices",
        Object.entries(filters).map(([value, text]) => choice("show", value, view.show, text)),
      ),
    ),
    found
      ? h(
          "ul.cards",
          cards.map((item) => card(item, state)),
        )
      : empty("No sensor matches."),
    h(
      "div.legend",
      h(
        "span",
        h("i.key.seen"),
        "readings",
        chart && `: ${spanName(chart.span).toLowerCase()} ${period}`,
      ),
      isLive(state) && h("span", h("i.key.expected"), "expected from the other sensors"),
      found > size &&
        h(
          "div.pager",
          `${skip + 1}–${skip + cards.length} of ${found.toLocaleString()}`,
          pageButton("Previous", skip - size, skip > 0),
          pageButton("Next", skip + size, skip + size < found),
        ),
    ),
  ];
}

/** Expected values are kept for the shortest span only. */
const isLive = ({ chart, site }) => chart?.span === site.spans[0] && !chart.end;

function card(item, state) {
  const { name, trust, decision, problem, reporting } = item;
  const held = item.state === "quarantined" || decision;
  const [command, text] = held ? ["release", "Release"] : ["quarantine", "Quarantine"];
  const button = { "data-command": command, "data-key": "decide", value: name };
  const reading = state.readings.find(({ sensor }) => sensor === name);
  // Its last state was a verdict on readings, which says nothing once they have stopped.
  const unknown = !reporting && !problem && !decision && item.state !== "off";
  const standing = item.less_say ? "less say in the vote" : `trust ${percent(trust)}`;
  const shown = unknown ? { state: "unknown" } : item;
  const reason = unknown
    ? whyUnknown(state.site)
    : `${timeOf(item.since, state.clock)} · ${item.reason}`;
  return h(
    "li.sensor",
    { "data-key": name, "data-state": styleOf(shown) },
    h("div.heading", h("h3", sensor(name)), badge(shown)),
    reading && readings(item, reading, state),
    h("p.muted.reason", reason),
    h(
      "div.foot",
      h("span.muted", [!unknown && standing, role(item)].filter(Boolean).join(" · ")),
      item.state !== "off" &&
        h("button", { ...button, "aria-label": `${text} ${plain(name)}` }, text),
    ),
  );
}

const whyUnknown = ({ outage }) =>
  outage
    ? "no readings can come without the broker"
    : "no current reading; waiting for it to report";

function role({ members, reserve, unneeded }) {
  if (members) return count(members, "member");
  return reserve ? "in reserve" : unneeded && "unneeded";
}

function readings(item, { feature, value, reported }, state) {
  const { expected, clock } = state;
  const chart = chartOf(state);
  const drawn = chart && sensorPlot(chart, feature, isLive(state) ? expected : null);
  const format = (figure) => number(figure, drawn?.range.spread);
  const range = drawn && `${format(drawn.range.low)} to ${format(drawn.range.high)}`;
  const chosen = drawn && state.range && shade("chosen", chart, [state.range]);
  const wanted = item.reporting && (new Map(expected.traces).get(feature)?.at(-1) ?? false);
  return h(
    "div.spark",
    drawn
      ? plot(`readings from ${range}`, drawn.paths, chosen)
      : h("div.none", chart ? "no readings in this span" : "…"),
    h("p.muted", h("span", range), h("span.reported", lastReport(reported, clock))),
    h(
      "p",
      channel(item, feature),
      h(
        "span.latest",
        h("b", value === null ? "–" : format(value)),
        wanted !== false && h("span.muted", ` expected ${format(wanted)}`),
      ),
    ),
  );
}

function lastReport(time, clock) {
  if (time === null) return "no report since the daemon started";
  return clock.now - time < JUST_NOW
    ? "reported just now"
    : `reported ${span(clock.now - time)} ago`;
}

function channel({ name: sensor, features }, shown) {
  const title = (feature) => feature.slice(sensor.length + 1);
  if (features.length < 2) return name(title(shown));
  const option = (feature) =>
    h(
      "option",
      { value: feature, "data-key": feature, selected: feature === shown },
      title(feature),
    );
  const attributes = { name: "channel", "aria-label": `Channel of ${plain(sensor)}` };
  return h("select", attributes, features.map(option));
}
