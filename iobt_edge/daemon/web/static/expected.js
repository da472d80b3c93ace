// The score to expect once labels stop, and what to teach next.

import { h } from "./dom.js";
import { percent } from "./format.js";
import { bar, name } from "./widgets.js";

const MAX_RECALLS = 5; // classes whose expected recall is shown
const MAX_NAMED = 3; // classes that the advice names
const GOOD = 0.9; // a recall or an R² at which more of the same labels are not asked for

export function expectedScore({ teaching, site }) {
  const { score, classes } = teaching.expected;
  const worst = classes.filter(({ recall }) => recall !== null).sort((a, b) => a.recall - b.recall);
  const row = (title, share, figure, kind) =>
    h("div.meter", h("span.who", title), bar(share, kind), h("b", figure));
  const [measure, figure] = teaching.numeric
    ? ["R²", score?.toFixed(2)]
    : ["Balanced accuracy", percent(score)];
  const advice = teaching.numeric ? nextNumber(score) : nextClass(classes, worst, site.min_runs);
  return h(
    "div.expected-score",
    { "data-key": "expected" },
    h("h3", "To expect once labels stop"),
    score === null
      ? h("p.muted", "Too few labels to tell.")
      : row(measure, score, figure, "accent"),
    worst
      .slice(0, MAX_RECALLS)
      .map((each) => row(name(each.class), each.recall, percent(each.recall))),
    !teaching.source && h("p.advice", h("b", "Teach next: "), advice),
  );
}

function nextClass(classes, [worst], minRuns) {
  if (classes.length < 2) return classes.length ? "a second class." : "whatever is happening now.";
  const few = classes.filter(({ runs }) => runs < minRuns).sort((a, b) => a.runs - b.runs);
  if (few.length) {
    const named = (each, index) => [
      index > 0 && ", ",
      name(each.class),
      ` (${each.runs} of ${minRuns} runs)`,
    ];
    return [few.slice(0, MAX_NAMED).map(named), ". A new run needs another class in between."];
  }
  if (worst?.recall < GOOD) return ["more of ", name(worst.class), ", which it misses most often."];
  return "no class stands out. Label any state that it has not seen.";
}

function nextNumber(score) {
  if (score === null) return "values from across the range, at different times.";
  return score < GOOD
    ? "more values, most of all where it is off."
    : "any value beyond those taught.";
}
