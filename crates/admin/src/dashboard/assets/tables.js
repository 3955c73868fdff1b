// Pools, servers, holders and overrides, a row each.

/** @import {Content} from "./dom.js" */
/** @import {Holder, Login, Override, Overview, Pool, Server} from "./overview.js" */

import { bar } from "./charts.js";
import { html, visible } from "./dom.js";
import { secondsBetween } from "./readings.js";
import { NOTHING, badge, count, duration, protocolName, spaced } from "./words.js";

/**
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Content | Content[], kind?: "number" | "gauge"]} Column
 */

/**
 * The key that sets the limit behind each reason for a wait.
 * @type {Record<string, string>}
 */
const KEYS = {
  pool_connection_limit: "pool_size",
  database_connection_limit: "the database's max_connections",
  user_connection_limit: "the user's max_connections",
  server_connection_limit: "max_connections_per_server",
  backend_connection_limit: "max_connections",
  server_lease_limit: "max_requests_per_server",
  backend_lease_limit: "max_requests",
  dial_limit: "max_dials",
};

/**
 * @param {Overview} overview
 * @returns {Element[]}
 */
export function pools({ pools, pools_omitted }) {
  /** @type {(pool: Pool) => Element} */
  const gauge = ({ busy, idle, opening, size }) =>
    bar([{ value: busy, tone: "teal" }, { value: idle, tone: "grey" }, { value: opening, tone: "violet" }], size ?? 0);
  /** @type {(pool: Pool) => Content[]} */
  const cause = ({ paused, waiting_for, limit, last_error }) => {
    const value = limit === null ? "" : ` = ${count(limit)}`;
    const words = waiting_for ? (KEYS[waiting_for] ?? spaced(waiting_for)) + value : NOTHING;
    return [paused ? badge("paused") : words, ...reason(last_error)];
  };
  /** @type {Column<Pool>[]} */
  const columns = [
    ["Backend", (pool) => names(pool.backend, protocolName(pool.protocol))],
    ["Server", (pool) => names(pool.server ?? "any server", login(pool))],
    ["Waiting", (pool) => count(pool.waiting), "number"],
    ["Longest", (pool) => duration(pool.longest_wait), "number"],
    ["Held up by", cause],
    ["Connections", (pool) => (pool.server === null ? [] : gauge(pool)), "gauge"],
    ["Busy", (pool) => count(pool.server === null ? null : pool.busy), "number"],
    ["Idle", (pool) => count(pool.server === null ? null : pool.idle), "number"],
    ["Size", (pool) => count(pool.size), "number"],
  ];
  // The answer has the busiest first, and rows that change places each second can't be read.
  /** @type {(pool: Pool) => string} */
  const key = (pool) => [pool.protocol, pool.backend, pool.server, pool.database, pool.user].join("\n");
  const rows = [...pools].sort((one, other) => key(one).localeCompare(key(other), "en", { numeric: true }));
  return table(columns, rows, "There is no pool yet.", pools_omitted);
}

/**
 * @param {Overview} now
 * @param {Overview | undefined} before
 * @returns {Element[]}
 */
export function servers(now, before) {
  /** @type {(server: Server) => string} */
  const key = (server) => [server.protocol, server.backend, server.server, server.address].join("\n");
  const earlier = new Map(before?.servers.map((server) => [key(server), server.uses]));
  const seconds = secondsBetween(now, before);
  /** @type {(server: Server) => number | null} */
  const rate = (server) => {
    const uses = earlier.get(key(server));
    return seconds && uses !== undefined ? Math.max(0, server.uses - uses) / seconds : null;
  };
  /** @type {Column<Server>[]} */
  const columns = [
    ["Backend", (server) => names(server.backend)],
    ["Server", ({ server, address }) => names(server, address === server ? null : address)],
    ["State", (server) => [badge(server.state), ...reason(server.reason)]],
    ["Role", (server) => server.role ?? NOTHING],
    ["Lag", (server) => duration(server.lag), "number"],
    ["Weight", (server) => count(server.weight), "number"],
    ["In flight", (server) => count(server.in_flight), "number"],
    ["Per s", (server) => count(rate(server)), "number"],
  ];
  /** @type {(server: Server) => Element[]} */
  const buttons = ({ backend, server }) =>
    ["ready", "drain", "maint"].map((action) =>
      html("button", { type: "button", value: `${new URLSearchParams({ b: backend, s: server, action })}` }, action),
    );
  if (now.page?.admin) {
    columns.push(["Set to", buttons]);
  }
  return table(columns, now.servers, "No server is configured.", now.servers_omitted);
}

/**
 * @param {Overview} overview
 * @returns {Element[]}
 */
export function holders({ holders }) {
  /** @type {Column<Holder>[]} */
  const columns = [
    ["Id", (client) => `${client.id}`],
    ["Held", (client) => duration(client.held_for), "number"],
    ["State", (client) => badge(client.state)],
    ["From", (client) => names(client.peer)],
    ["Who", (client) => names(client.application || null, login(client) ?? client.listener)],
  ];
  return table(columns, holders, "No client holds a server connection.", 0);
}

/**
 * @param {Overview} overview
 * @returns {Element[]}
 */
export function overrides({ overrides }) {
  /** @type {Column<Override>[]} */
  const columns = [
    ["Change", ({ kind, weight }) => badge(kind === "weight" ? `weight ${weight}` : kind)],
    ["Backend", (change) => names(change.backend, protocolName(change.protocol))],
    ["Of", (change) => names(change.server ?? login(change) ?? "all of it")],
    ["By", (change) => names(change.by)],
    ["Since", (change) => new Date(change.since).toLocaleString()],
    ["In effect", (change) => (change.in_effect ? "yes" : "no")],
  ];
  return table(columns, overrides, "", 0);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} ifEmpty
 * @param {number} omitted
 * @returns {Element[]}
 */
function table(columns, rows, ifEmpty, omitted) {
  const rest = omitted > 0 ? [html("p", {}, `${count(omitted)} more are left out; stillwell ctl lists all.`)] : [];
  if (rows.length === 0) {
    return omitted > 0 ? rest : [html("p", {}, ifEmpty)];
  }
  const headings = columns.map(([heading, , kind = ""]) => html("th", { scope: "col", class: kind }, heading));
  const lines = rows.map((row) =>
    html("tr", {}, ...columns.map(([, cell, kind = ""]) => html("td", { class: kind }, ...[cell(row)].flat()))),
  );
  return [html("table", {}, html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...lines)), ...rest];
}

/**
 * A name and a lesser one. Each is cut short if it is long, and can't reorder the text around it.
 * @param {...(string | null)} texts
 * @returns {Element[]}
 */
function names(...texts) {
  const present = texts.flatMap((text) => text ?? []);
  return present.map((text, index) => html("bdi", { title: visible(text), class: index > 0 ? "muted" : "" }, text));
}

/** @type {(row: Login) => string | null} */
const login = ({ user, database }) => [user, database].filter(Boolean).join("@") || null;

/** @type {(text: string | null) => Element[]} */
const reason = (text) => (text ? [html("p", { class: "reason" }, text)] : []);
