// Three panels: the grid of members by sensors, the relevant features, and the unneeded sensors.

import { h } from "./dom.js";
import { badge, bar, empty, heading, icon, listLink, name, sensor, sign } from "./widgets.js";
import { count, percent, plain } from "./format.js";

const DISTRUSTED = ["absent", "quarantined"];
const ROWS = 14; // until all are asked for
const FRESH = 4; // seconds for which a regrowth is animated
const RECENT = 60; // seconds for which a drop and a regrowth stay marked

export function members({ ensemble, clock, teaching, allRows }) {
  const { slots, score, shortfall, tolerates, context } = ensemble;
  const age = (time) => (time === null ? Infinity : clock.now - time);
  const lost = (slot, { name, state }) =>
    DISTRUSTED.includes(state) &&
    slot.former.includes(name) &&
    (slot.empty || age(slot.regrown) < RECENT);
  const all = ensemble.sensors.filter((s) => s.used || slots.some((slot) => lost(slot, s)));
  if (!all.length) {
    const what = "Members are small models, each on a few sensors. They grow from labelled frames.";
    return [heading("Members"), empty(what)];
  }

  const phase = (slot) => {
    if (slot.empty) return "dropped";
    return age(slot.regrown) < FRESH ? "regrown fresh" : age(slot.regrown) < RECENT && "regrown";
  };
  const cell = (slot, item) => {
    const uses = slot.member.sensors.includes(item.name);
    const mark = lost(slot, item) ? "lost" : uses && "uses";
    const meaning = { lost: "lost it", uses: slot.empty ? "used it" : "uses it" }[mark];
    return h(
      "td",
      { class: phase(slot) },
      mark && h("i", { class: mark, role: "img", "aria-label": meaning }),
    );
  };
  const column = (slot, index) => {
    const { weight, features } = slot.member;
    const title = slot.empty ? "dropped" : `${percent(weight)} of the vote: ${features.join(", ")}`;
    return h("th", { scope: "col", class: phase(slot), title }, h("span", index + 1));
  };

  const cost = ({ used, without }) => (used && without !== null ? score - without : Infinity);
  const costliest = new Set(all.toSorted((a, b) => cost(b) - cost(a)).slice(0, ROWS));
  const worst = Math.max(0.1, ...all.map(cost).filter(Number.isFinite));
  const row = (item) =>
    h(
      "tr",
      { "data-key": item.name },
      h(
        "th",
        { scope: "row" },
        h("span.who", item.state !== "trusted" && sign(item.state), sensor(item.name)),
      ),
      slots.map((slot) => cell(slot, item)),
      h("td.cost", loss(item, score, worst, teaching.numeric)),
    );

  const voting = slots.filter((slot) => !slot.empty).length;
  const subtitle = `${voting} of ${slots.length} vote · tolerates ${tolerates}`;
  const top = h(
    "tr",
    h("th", { scope: "col" }, "Sensor"),
    slots.map(column),
    h("th.cost", { scope: "col" }, "If lost"),
  );
  const rows = all.filter((item) => allRows || costliest.has(item)).map(row);
  const more = allRows ? `Show the ${ROWS} that matter most` : `Show all ${all.length} sensors`;
  const measure = teaching.numeric
    ? `R², now ${score?.toFixed(2)}`
    : `balanced accuracy, now ${percent(score)}`;
  return [
    heading("Members", h("span.muted", context && ["in ", name(context), " · "], subtitle)),
    h("div.scroll", h("table.grid", h("thead", top), h("tbody", rows))),
    h(
      "p.legend",
      h("span", h("i.uses"), "uses it"),
      h("span", h("i.lost"), "dropped for it"),
      h("span", h("i.key.regrown"), "regrown"),
      all.length > ROWS && h("button.quiet", { "data-action": "allRows" }, more),
    ),
    score !== null &&
      h("p.note", `If lost: the change in held-out ${measure}, until members regrow.`),
    shortfall && h("p.note", icon("warning"), ` It ${shortfall}.`),
  ];
}

function loss({ used, without, state }, score, worst, numeric) {
  if (!used) return badge({ state });
  if (score === null) return h("span.muted", "unknown");
  if (without === null) return h("b", "no vote");
  const change = numeric ? (without - score).toFixed(2) : (100 * (without - score)).toFixed(1);
  const signed = Number(change) > 0 ? `+${change}` : change.replace("-", Number(change) ? "−" : "");
  const figure = h("span", signed, !numeric && h("span.muted", " pt"));
  return h("span.loss", bar((score - without) / worst), figure);
}

export function features({ ensemble: { relevance } }) {
  const title = heading("Features by relevance", h("span.muted", "bits about the label"));
  if (!relevance.length) return [title, empty("Relevance is known once labels differ.")];
  const row = ([feature, bits, used]) =>
    h(
      "li.meter",
      h("span.who", name(plain(feature)), !used && h("span.tag", "unused")),
      bar(bits / relevance[0][1], used ? "accent" : ""),
      h("span", bits.toFixed(2)),
    );
  return [title, h("ol.features", relevance.map(row))];
}

export function unneeded({ unneeded: { count: total, names } }) {
  const title = heading("Can be switched off");
  if (!total)
    return [title, empty("None. A sensor shows here once it is known that no task needs it.")];
  const more = (total - names.length).toLocaleString();
  const why = `${count(total, "sensor")} that no member uses, and neither healing nor trust needs.`;
  return [
    title,
    h("p.muted", why),
    h(
      "ul.chips",
      names.map((name) => h("li", sensor(name))),
      total > names.length && h("li", listLink("unneeded", `and ${more} more`)),
    ),
  ];
}
