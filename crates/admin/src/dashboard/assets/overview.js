// What `api/overview` answers, as far as the page uses it. Times are in seconds.

/**
 * @typedef {{version: string, pid: number, phase: string, uptime: number, workers: number}} Status
 * @typedef {{message: string, advice: string | null, lasted: number}} Diagnosis
 * @typedef {{backlog_depth: number | null, backlog_limit: number | null, overflows: number | null}} Socket
 * @typedef {{protocol: string, sockets: Socket[], waiting: number}} Listener
 * @typedef {{protocol: string, state: string, count: number}} Clients
 * @typedef {{protocol: string, backend: string}} OfBackend
 * @typedef {{database: string | null, user: string | null}} Login
 * @typedef {{opening: number, busy: number, idle: number, waiting: number}} Usage
 * @typedef {{leases: number, reused: number, wait_seconds: number, service_seconds: number}} Totals
 * @typedef {OfBackend & Usage & Totals} Backend
 */

/**
 * @typedef {OfBackend & Login & Usage & {
 *   server: string | null, size: number | null, longest_wait: number | null, waiting_for: string | null,
 *   limit: number | null, last_error: string | null, paused: boolean,
 * }} Pool
 * @typedef {OfBackend & {
 *   server: string, address: string, state: string, reason: string | null, weight: number,
 *   role: string | null, lag: number | null, in_flight: number, uses: number,
 * }} Server
 * @typedef {Login & {
 *   id: number, protocol: string, listener: string, peer: string, state: string,
 *   held_for: number | null, application: string | null,
 * }} Holder
 * @typedef {OfBackend & Login & {
 *   kind: string, server: string | null, weight: number | null, by: string, since: string, in_effect: boolean,
 * }} Override
 */

/**
 * @typedef {object} Overview
 * @property {Status} status
 * @property {Diagnosis[]} explain
 * @property {Listener[]} listeners
 * @property {Clients[]} clients
 * @property {Backend[]} backends
 * @property {Pool[]} pools
 * @property {number} pools_omitted
 * @property {Server[]} servers
 * @property {number} servers_omitted
 * @property {Holder[]} holders
 * @property {Override[]} overrides
 * @property {{title: string | null, admin: boolean}} [page] Only on a stats page.
 */

const PATIENCE_MILLISECONDS = 5000;

/**
 * Rejects with words that complete "Stillwell ...".
 * @returns {Promise<Overview>}
 */
export async function fetchOverview() {
  // `fetch` refuses a base that has a login in it, as the address of a bookmark may.
  const url = new URL("api/overview", location.origin + location.pathname);
  const silent = () => Promise.reject(new Error("does not answer"));
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) }).catch(silent);
  if (response.status === 401) {
    throw new Error("asks for a token: reload the page to give it");
  }
  if (!response.ok) {
    throw new Error(`answers with status ${response.status}`);
  }
  return response.json().catch(silent);
}

/**
 * Has a stats page change a server's state, and tells whether it did.
 * @param {string} form
 * @returns {Promise<boolean>}
 */
export async function submit(form) {
  const url = new URL(location.pathname + location.search, location.origin);
  const response = await fetch(url, { method: "POST", body: new URLSearchParams(form) }).catch(() => undefined);
  return response?.url.endsWith(";st=DONE") ?? false;
}

/**
 * @param {Overview} overview
 * @param {string} protocol Empty for all of them.
 * @returns {Overview}
 */
export function narrowed(overview, protocol) {
  /** @type {<Row extends {protocol: string}>(rows: Row[]) => Row[]} */
  const keep = (rows) => rows.filter((row) => protocol === "" || row.protocol === protocol);
  return {
    ...overview,
    listeners: keep(overview.listeners),
    clients: keep(overview.clients),
    backends: keep(overview.backends),
    pools: keep(overview.pools),
    servers: keep(overview.servers),
    holders: keep(overview.holders),
    overrides: keep(overview.overrides),
  };
}
