// The four stages that a client passes, and where all clients are now.

/** @import {Layer} from "./charts.js" */
/** @import {Clients, Overview} from "./overview.js" */
/** @import {Reading} from "./readings.js" */

import { bar, chart } from "./charts.js";
import { html } from "./dom.js";
import { sum } from "./readings.js";
import { TONES, count, counted, duration, percentage, spaced } from "./words.js";

/**
 * @typedef {object} Stage
 * @property {string} title
 * @property {string} meaning
 * @property {[figure: string, unit: string]} headline
 * @property {Layer[]} layers
 * @property {[name: string, figure: string, tone?: string][]} details
 */

/**
 * @param {Reading[]} readings Oldest first.
 * @param {Overview} overview
 * @returns {Element[]}
 */
export function stages(readings, overview) {
  const now = readings.at(-1);
  return now ? describe(now, overview).map((stage) => card(stage, readings)) : [];
}

/**
 * @param {Reading} now
 * @param {Overview} overview
 * @returns {Stage[]}
 */
function describe(now, { pools, servers, servers_omitted }) {
  const ready = servers.filter((server) => server.state === "ready").length;
  return [
    {
      title: "Backlog",
      meaning: "Clients not yet let in",
      headline: [count(now.backlog + now.seatless), "waiting"],
      layers: [{ figure: "backlog", tone: "violet" }, { figure: "seatless", tone: "red" }],
      details: [
        ["In the kernel", count(now.backlog), "violet"],
        ["At max_clients", count(now.seatless), "red"],
        ["Overflows so far", count(now.overflows)],
      ],
    },
    {
      title: "Queue",
      meaning: "Clients in need of a connection",
      headline: [count(now.waiting), "waiting"],
      layers: [{ figure: "waiting", tone: "amber" }],
      details: [
        ["Longest wait now", duration(now.longestWait)],
        ["Mean wait", duration(now.meanWait)],
        ["Pools with a queue", count(pools.filter((pool) => pool.waiting > 0).length)],
      ],
    },
    {
      title: "Pool",
      meaning: "Connections to servers",
      headline: [count(now.busy), `busy of ${count(now.busy + now.idle + now.opening)}`],
      layers: [
        { figure: "busy", tone: "teal" },
        { figure: "idle", tone: "grey" },
        { figure: "opening", tone: "violet" },
      ],
      details: [
        ["Idle", count(now.idle), "grey"],
        ["Opening", count(now.opening), "violet"],
        ["Reuse", percentage(now.reuse)],
      ],
    },
    {
      title: "Server",
      meaning: "Requests and transactions",
      headline: [count(now.rate), "a second"],
      layers: [{ figure: "rate", tone: "green" }],
      details: [
        ["Mean time taken", duration(now.meanService)],
        ["Servers ready", count(ready) + (servers_omitted > 0 ? "+" : "")],
        ["Out of service", count(servers.length - ready)],
      ],
    },
  ];
}

/**
 * @param {Stage} stage
 * @param {Reading[]} readings
 * @returns {Element}
 */
function card({ title, meaning, headline: [figure, unit], layers, details }, readings) {
  const terms = details.flatMap(([name, value, tone]) => [
    html("dt", tone ? { class: `key ${tone}` } : {}, name),
    html("dd", {}, value),
  ]);
  return html(
    "li",
    { class: "card stage", id: `stage-${title.toLowerCase()}` },
    html("h2", {}, title),
    html("p", { class: "muted" }, meaning),
    html("p", { class: "headline" }, html("strong", {}, figure), ` ${unit}`),
    chart(meaning, readings, layers),
    html("dl", {}, ...terms),
  );
}

/**
 * @param {Clients[]} groups
 * @returns {Element[]}
 */
export function clients(groups) {
  const states = new Set([...Object.keys(TONES), ...groups.map((group) => group.state)]);
  const parts = [...states]
    .map((state) => {
      const value = sum(groups, (group) => (group.state === state ? group.count : 0));
      return { state, value, tone: TONES[state] ?? "grey" };
    })
    .filter((part) => part.value > 0);
  const legend = parts.map(({ state, value, tone }) =>
    html("li", { class: `key ${tone}` }, html("strong", {}, count(value)), ` ${spaced(state)}`),
  );
  return [
    html("h2", {}, counted(sum(groups, (group) => group.count), "client")),
    html("ul", { class: "legend" }, ...legend),
    bar(parts, 0),
  ];
}
