// Polls the proxy, and keeps the page in step with it.

/** @import {Diagnosis, Overview, Status} from "./overview.js" */
/** @import {Reading} from "./readings.js" */

import { WINDOW_SECONDS } from "./charts.js";
import { find, html, update } from "./dom.js";
import { fetchOverview, narrowed, submit } from "./overview.js";
import { read } from "./readings.js";
import { clients, stages } from "./stages.js";
import * as tables from "./tables.js";
import { badge, counted, duration, protocolName } from "./words.js";

const POLL_MILLISECONDS = 1000;
const ALL = "";

/**
 * @typedef {object} Moment
 * @property {Overview} now
 * @property {Overview | undefined} before
 * @property {Date} taken
 * @property {Map<string, Reading[]>} histories By protocol, and for all together.
 */

/** @type {Moment | undefined} */
let latest;
/** What stays on show while the page is frozen. @type {Moment | undefined} */
let frozen;
let chosen = ALL;

find("#freeze").addEventListener("click", () => {
  frozen = frozen ? undefined : latest;
  find("#freeze").setAttribute("aria-pressed", `${frozen !== undefined}`);
  show();
});
find("#protocols").addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) {
    chosen = target.value;
    show();
  }
});
find("#servers").addEventListener("click", async ({ target }) => {
  if (target instanceof HTMLButtonElement) {
    const isDone = await submit(target.value);
    latest = await fetchOverview().then((overview) => following(latest, overview), () => latest);
    showSilence(isDone ? null : "has not made that change");
    show();
  }
});
void poll();

/** @returns {Promise<void>} */
async function poll() {
  const began = performance.now();
  await fetchOverview().then(
    (overview) => {
      latest = following(latest, overview);
      showSilence(null);
    },
    (/** @type {Error} */ error) => showSilence(error.message),
  );
  setTimeout(poll, Math.max(POLL_MILLISECONDS / 4, began + POLL_MILLISECONDS - performance.now()));
  show();
}

/**
 * @param {Moment | undefined} last
 * @param {Overview} now
 * @returns {Moment}
 */
function following(last, now) {
  const time = performance.now() / 1000;
  const protocols = new Set([...now.listeners, ...now.backends].map((row) => row.protocol));
  /** @type {Map<string, Reading[]>} */
  const histories = new Map();
  for (const protocol of [ALL, ...[...protocols].sort()]) {
    // One reading from beyond the chart's edge lets the line reach that edge.
    const kept = last?.histories.get(protocol)?.filter((reading) => time - reading.time < WINDOW_SECONDS + 1.5);
    histories.set(protocol, [...(kept ?? []), read(time, narrowed(now, protocol), last?.now)]);
  }
  return { now, before: last?.now, taken: new Date(), histories };
}

/** @returns {void} */
function show() {
  const moment = frozen ?? latest;
  if (!moment) return;
  const protocol = moment.histories.has(chosen) ? chosen : ALL;
  const overview = narrowed(moment.now, protocol);
  find("main").hidden = false;
  showProcess(overview.status, overview.page?.title, frozen?.taken);
  showProtocols([...moment.histories.keys()], protocol);
  showDiagnoses(overview.explain);
  update(find("#stages"), stages(moment.histories.get(protocol) ?? [], overview));
  update(find("#clients"), clients(overview.clients));
  update(find("#pools .scroll"), tables.pools(overview));
  update(find("#servers .scroll"), tables.servers(overview, moment.before));
  update(find("#holders .scroll"), tables.holders(overview));
  update(find("#overrides .scroll"), tables.overrides(overview));
  find("#overrides").hidden = overview.overrides.length === 0;
  find("#explain").hidden = find("#holders").hidden = overview.page !== undefined;
  find("#only-looks").hidden = overview.page?.admin ?? false;

  const trouble = find("#silence").hidden ? overview.explain.length : "no answer";
  document.title = `${trouble ? `(${trouble}) ` : ""}Stillwell at ${location.host}`;
}

/**
 * @param {string | null} trouble
 * @returns {void}
 */
function showSilence(trouble) {
  const age = latest ? ` What is below is from ${latest.taken.toLocaleTimeString()}.` : "";
  find("#silence").hidden = trouble === null;
  update(find("#silence"), trouble === null ? [] : [`Stillwell ${trouble}.${age} The page keeps trying.`]);
  find("main").classList.toggle("stale", trouble !== null);
  find("#process").hidden = trouble !== null;
}

/**
 * @param {Status} status
 * @param {string | null | undefined} title
 * @param {Date | undefined} frozenAt
 * @returns {void}
 */
function showProcess({ phase, version, uptime, workers, pid }, title, frozenAt) {
  const names = [title ?? "", version && `version ${version}`].filter(Boolean);
  const facts = [...names, `up ${duration(uptime)}`, counted(workers, "worker"), `process ${pid}`];
  const state = badge(frozenAt ? `frozen at ${frozenAt.toLocaleTimeString()}` : phase);
  update(find("#process"), [state, ...facts.map((fact) => html("span", {}, fact))]);
}

/**
 * @param {string[]} protocols
 * @param {string} shown
 * @returns {void}
 */
function showProtocols(protocols, shown) {
  const buttons = protocols.map((value) => {
    const attributes = { type: "button", value, "aria-pressed": `${value === shown}` };
    return html("button", attributes, value === ALL ? "All" : protocolName(value));
  });
  update(find("#protocols"), buttons);
  find("#protocols").hidden = protocols.length <= 2;
}

/**
 * @param {Diagnosis[]} diagnoses
 * @returns {void}
 */
function showDiagnoses(diagnoses) {
  const number = diagnoses.length;
  const verdict = `${counted(number, "thing")} ${number === 1 ? "needs" : "need"} attention`;
  const items = diagnoses.map(({ message, advice, lasted }) =>
    html(
      "li",
      {},
      html("p", { class: "message" }, message),
      html("p", { class: "muted" }, `for ${duration(lasted)}`),
      html("p", { class: "advice muted" }, ...(advice ?? "").split("`").map(codeIfOdd)),
    ),
  );
  find("#explain").className = number > 0 ? "amber" : "green";
  update(find("#verdict"), [number > 0 ? verdict : "Nothing limits the service."]);
  update(find("#diagnoses"), items);
}

/** @type {(text: string, index: number) => Element | string} */
const codeIfOdd = (text, index) => (index % 2 === 1 ? html("code", {}, text) : text);
