// The acceptance table: how the detector did on the images that the reviewer has answered.

import { withQuery } from "../address.js";
import { postJson } from "../api.js";
import { inWords, pinned, resultIn } from "../context.js";
import { badge, counted, el, muted, number, percent, sentence, show, table } from "../dom.js";
import { withLabel } from "./answers.js";

const OUTCOMES = { met: ["Met", "good"], not_met: ["Not met", "bad"], too_few: ["Too few images to tell"] };
const UNNAMED = "(no kind)";

/** The customer's targets, in percent. An empty one is left open. */
const targets = { max_false_alarms: "1", min_catch: "95" };
let isOpen = false;

function rate({ flagged, count, share, interval: [low, high] }) {
  return [`${number(flagged)} of ${number(count)}, ${percent(share)}`, muted(`${percent(low)} to ${percent(high)}`)];
}

function requirement(found) {
  if (!found) return "No target";
  const more = found.more_images && muted(`About ${number(found.more_images)} more images`);
  return [badge(...OUTCOMES[found.outcome]), more];
}

function tables(found) {
  const kinds = found.kinds.some(({ kind }) => kind !== UNNAMED) ? found.kinds : [];
  return [
    found.outcome && el("p", { class: "outcome" }, "Outcome: ", badge(...OUTCOMES[found.outcome])),
    table(["What", "Rate and 95% interval", "Target"], [
      ["False alarms", rate(found.false_alarms), requirement(found.max_false_alarms)],
      ["Defects caught", rate(found.caught), requirement(found.min_catch)],
      ...kinds.map(({ kind, caught, named }) => [`Caught: ${kind}`, rate(caught), named != null && `${named} named so`]),
    ]),
    table(["At the rate", "False alarms", "Caught", "Meets both"], found.tradeoff.map((point) => [
      percent(point.alpha),
      percent(point.false_alarms.share),
      percent(point.caught.share),
      point.meets_targets ? "Yes" : point.meets_targets === false && "No",
    ])),
  ];
}

async function assess(answers, context) {
  const decided = answers
    .map((answer) => ({ ...answer, result: answer.result && resultIn(context, answer.result, answer) }))
    .filter(({ result }) => result);
  const others = answers.length - decided.length;
  const leftOut = others > 0 && muted(`It leaves out ${counted(others, "answer")} without a verdict from that version.`);
  const scope = [muted(`This is ${inWords(context)}.`), leftOut];
  if (!withLabel(decided, "fine").length || !withLabel(decided, "defect").length) {
    return [scope, muted("The test takes answers of both sorts: fine images, and defects.")];
  }
  const options = { alpha: context.alpha };
  for (const [name, value] of Object.entries(targets)) options[name] = value && value / 100;
  const body = decided.map(({ label, kind, result }) => ({
    ...result,
    defect: label === "defect" ? kind || UNNAMED : null,
  }));
  const found = await postJson(withQuery(`page/detectors/${pinned(context)}/acceptance`, options), body);
  return [scope, tables(found)];
}

/** A section that runs the test on `answers()` while it is open. Gives the element, and a function to run it again. */
export function acceptanceTest(answers, context) {
  const outcome = el("div");
  let latestRun = null;

  async function run() {
    if (!isOpen) return;
    const thisRun = Symbol("run");
    latestRun = thisRun;
    const failure = (error) => el("p", { class: "bad" }, sentence(error.message));
    const content = await assess(answers(), context).catch(failure);
    if (thisRun === latestRun) show(outcome, content);
  }

  function targetField(label, name) {
    const onchange = ({ target }) => {
      targets[name] = target.value;
      return run();
    };
    const attributes = { type: "number", min: 0, max: 100, step: "any", value: targets[name], "data-key": name };
    return el("label", {}, label, el("input", { ...attributes, onchange }));
  }

  const details = el("details", { class: "acceptance", open: isOpen },
    el("summary", { "data-key": "acceptance" }, "Acceptance test on these answers"),
    muted("The rates hold only for a fair sample: not just what was flagged, and nothing that has been taught."),
    el("div", { class: "fields" },
      targetField("Most false alarms, %", "max_false_alarms"),
      targetField("Least caught, %", "min_catch")),
    outcome);
  details.ontoggle = () => {
    isOpen = details.open;
    run();
  };
  return { element: details, run };
}
