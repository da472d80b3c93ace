// A card for each sensor on the current page of the list, and the timeline.

import { h } from "./dom.js";
import {
  badge,
  choice,
  empty,
  heading,
  icon,
  line,
  name,
  plot,
  scale,
  sensor,
  styleOf,
} from "./widgets.js";
import { count, datedReason, number, percent, plain, timeOfDay } from "./format.js";

const FILTERS = { all: "All", troubled: "Need a visit", used: "In use", unneeded: "Unneeded" };

export function sensors({ sensors: { cards, found, skip, size }, plots, view, clock }) {
  const traces = new Map(plots);
  const search = { type: "search", name: "find", maxlength: 200, placeholder: "Find a sensor" };
  const pageButton = (text, to, possible) =>
    h(
      "button",
      { "data-action": "view", "data-key": text, name: "skip", value: to, disabled: !possible },
      text,
    );
  return [
    heading(
      "Sensors",
      h("input", { ...search, "aria-label": search.placeholder }),
      h(
        "div.choices",
        Object.entries(FILTERS).map(([value, text]) => choice(view, "show", value, text)),
      ),
    ),
    found
      ? h(
          "ul.cards",
          cards.map((item) => card(item, traces.get(item.name), clock)),
        )
      : empty("No sensor matches."),
    h(
      "div.legend",
      h("span", h("i.key.seen"), "readings"),
      h("span", h("i.key.expected"), "expected from the other sensors"),
      found > size &&
        h(
          "div.pager",
          `${skip + 1}–${skip + cards.length} of ${number(found)}`,
          pageButton("Previous", skip - size, skip > 0),
          pageButton("Next", skip + size, skip + size < found),
        ),
    ),
  ];
}

function card(item, trace, clock) {
  const { name, state, trust, decision } = item;
  const held = state === "quarantined" || decision;
  const [action, text] = held ? ["release", "Release"] : ["quarantine", "Quarantine"];
  const standing = item.less_say ? "less say in the vote" : `trust ${percent(trust)}`;
  const button = { "data-action": action, "data-key": "decide", value: name };
  return h(
    "li.sensor",
    { "data-key": name, "data-state": styleOf(item) },
    h("div.heading", h("h3", sensor(name)), badge(item)),
    sparkline(trace),
    h("p.muted.reason", datedReason(item, clock)),
    h(
      "div.foot",
      h("span.muted", standing, role(item)),
      state !== "off" && h("button", { ...button, "aria-label": `${text} ${plain(name)}` }, text),
    ),
  );
}

function role({ members, reserve, unneeded }) {
  if (members) return ` · ${count(members, "member")}`;
  return reserve ? " · in reserve" : unneeded && " · unneeded";
}

function sparkline(trace) {
  if (!trace) return h("div.spark.none", "no recent readings");
  const { channel, seen, expected } = trace;
  const { y, low, high } = scale(seen, expected);
  const x = (index) => (1000 * index) / Math.max(seen.length - 1, 1);
  const latest = seen.at(-1) === null ? "–" : number(seen.at(-1));
  const note = expected.at(-1) !== null && h("span.muted", ` expected ${number(expected.at(-1))}`);
  return h(
    "div.spark",
    plot(
      `readings between ${number(low)} and ${number(high)}`,
      h("path.expected", { d: line(expected, x, y) }),
      h("path.seen", { d: line(seen, x, y) }),
    ),
    h("p", name(channel), h("span", h("b", latest), note)),
  );
}

export function timeline({ timeline, clock, predictions }) {
  if (!timeline.length)
    return [heading("Timeline"), empty("Nothing has happened since the daemon started.")];
  const entry = ({ number: key, time, kind, names, count, detail }) => {
    const who = names.map((each, index) => [index > 0 && ", ", sensor(each)]);
    const more = count > names.length && ` and ${number(count - names.length)} more`;
    const ofTask = predictions.length > 1 && [" of ", who, more];
    const title = {
      members: [h("b", "Members"), ofTask],
      labels: [h("b", "Labels"), ofTask],
      unfamiliar: [h("b", "Site"), " unfamiliar, as shown by ", who, more],
      familiar: [h("b", "Site"), " familiar again"],
      probation: [h("b", who), more, " on probation"],
    }[kind] ?? [h("b", who), more, ` ${kind}`];
    return h(
      "li",
      { "data-key": key },
      icon(kind),
      h("p", title),
      h("time.muted", timeOfDay(time, clock)),
      h("p.muted", detail),
    );
  };
  const list = { tabindex: 0, "aria-label": "Events, latest first" };
  return [heading("Timeline"), h("ol.events", list, timeline.map(entry))];
}
