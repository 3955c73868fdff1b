// Figures and names, as people read them.

import { html } from "./dom.js";

export const NOTHING = "–";

/** @type {Record<string, string>} */
const PROTOCOLS = { postgres: "PostgreSQL", http: "HTTP", tcp: "TCP" };

/**
 * The class that gives each state its colour. Clients' states come first, in the order of the legend.
 * @type {Record<string, string>}
 */
export const TONES = {
  opening: "violet",
  waiting_for_seat: "red",
  waiting: "amber",
  active: "teal",
  tunnel: "green",
  idle_in_transaction: "red",
  pinned: "violet",
  idle: "grey",
  ready: "green",
  serving: "green",
  drain: "amber",
  draining: "amber",
  paused: "amber",
  down: "red",
};

/** @type {(name: string) => string} */
export const protocolName = (name) => PROTOCOLS[name] ?? name;

/** @type {(name: string) => string} */
export const spaced = (name) => name.replaceAll("_", " ");

/** @type {(state: string) => Element} */
export const badge = (state) => html("span", { class: `badge ${TONES[state] ?? "grey"}` }, spaced(state));

/** @type {(value: number | null) => string} */
export const count = (value) => (value === null ? NOTHING : Math.round(value).toLocaleString("en"));

/** @type {(value: number, noun: string) => string} */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * Rounded down, so that 100% means all.
 * @type {(share: number | null) => string}
 */
export const percentage = (share) => (share === null ? NOTHING : `${Math.floor(Math.min(share, 1) * 1000) / 10}%`);

/**
 * @param {number | null} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds === null) return NOTHING;
  /** @type {(unit: number, within: number) => number} */
  const whole = (unit, within) => Math.floor((seconds % within) / unit);
  if (seconds === 0) return "0 ms";
  if (seconds < 0.01) return `${(seconds * 1000).toFixed(seconds < 0.001 ? 2 : 1)} ms`;
  if (seconds < 1) return `${Math.floor(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 60) return `${whole(1, 60)} s`;
  if (seconds < 3600) return `${whole(60, 3600)} min ${whole(1, 60)} s`;
  if (seconds < 86400) return `${whole(3600, 86400)} h ${whole(60, 3600)} min`;
  return `${whole(86400, Infinity)} d ${whole(3600, 86400)} h`;
}
