// The figures of one moment, and the rates since the one before.

/** @import {Backend, Overview, Totals} from "./overview.js" */

/**
 * A figure is null if nothing tells it: a rate at the first look, or a mean of no requests.
 * @typedef {object} Reading
 * @property {number} time Seconds, on the page's clock.
 * @property {number} backlog
 * @property {number} seatless
 * @property {number} overflows
 * @property {number} waiting
 * @property {number | null} longestWait
 * @property {number | null} meanWait
 * @property {number} busy
 * @property {number} idle
 * @property {number} opening
 * @property {number | null} reuse
 * @property {number | null} rate
 * @property {number | null} meanService
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => number | null} figure
 * @returns {number}
 */
export function sum(rows, figure) {
  return rows.reduce((total, row) => total + (figure(row) ?? 0), 0);
}

/**
 * Null if the two can't be compared: a new process counts from zero.
 * @param {Overview} now
 * @param {Overview | undefined} before
 * @returns {number | null}
 */
export function secondsBetween(now, before) {
  const seconds = before?.status.pid === now.status.pid ? now.status.uptime - before.status.uptime : 0;
  return seconds > 0 ? seconds : null;
}

/**
 * @param {number} time
 * @param {Overview} now
 * @param {Overview | undefined} before
 * @returns {Reading}
 */
export function read(time, now, before) {
  const seconds = secondsBetween(now, before);
  /** @type {(backend: Backend) => string} */
  const name = (backend) => `${backend.protocol} ${backend.backend}`;
  const earlier = new Map(before?.backends.map((backend) => [name(backend), backend]));
  // Backend by backend, since a reload may take one away with all that it had counted.
  /** @type {(total: keyof Totals) => number} */
  const growth = (total) =>
    sum(now.backends, (backend) => Math.max(0, backend[total] - (earlier.get(name(backend))?.[total] ?? 0)));
  const leases = growth("leases");
  /** @type {(total: keyof Totals) => number | null} */
  const mean = (total) => (seconds && leases > 0 ? growth(total) / leases : null);

  const sockets = now.listeners.flatMap((listener) => listener.sockets);
  const waits = now.pools.flatMap((pool) => pool.longest_wait ?? []);
  return {
    time,
    backlog: sum(sockets, (socket) => socket.backlog_depth),
    seatless: sum(now.listeners, (listener) => listener.waiting),
    overflows: sum(sockets, (socket) => socket.overflows),
    waiting: sum(now.backends, (backend) => backend.waiting),
    longestWait: waits.length > 0 ? Math.max(...waits) : null,
    meanWait: mean("wait_seconds"),
    busy: sum(now.backends, (backend) => backend.busy),
    idle: sum(now.backends, (backend) => backend.idle),
    opening: sum(now.backends, (backend) => backend.opening),
    reuse: mean("reused"),
    rate: seconds ? leases / seconds : null,
    meanService: mean("service_seconds"),
  };
}
