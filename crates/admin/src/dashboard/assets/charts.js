// Stacked areas over time, and stacked bars.

/** @import {Reading} from "./readings.js" */

import { html, svg } from "./dom.js";
import { sum } from "./readings.js";
import { count } from "./words.js";

export const WINDOW_SECONDS = 60;
/** Readings further apart than this are not joined: nothing is known of the time between them. */
const GAP_SECONDS = 5;
const HEIGHT = 100;

/** @typedef {{figure: keyof Reading, tone: string}} Layer */

/**
 * @param {string} title
 * @param {Reading[]} readings Oldest first.
 * @param {Layer[]} layers Lowest first.
 * @returns {Element}
 */
export function chart(title, readings, layers) {
  const end = readings.at(-1)?.time ?? 0;
  const known = readings.filter((reading) => layers.every((layer) => reading[layer.figure] !== null));
  /** @type {(reading: Reading, depth: number) => number} */
  const level = (reading, depth) => sum(layers.slice(0, depth), (layer) => reading[layer.figure]);
  const peak = Math.max(0, ...known.map((reading) => level(reading, layers.length)));
  const top = roundedUp(peak);
  /** @type {(run: Reading[], depth: number) => string[]} */
  const points = (run, depth) =>
    run.map((reading) => {
      const y = HEIGHT * (1 - level(reading, depth) / top);
      return `${(reading.time - end + WINDOW_SECONDS).toFixed(2)},${y.toFixed(1)}`;
    });

  const runs = unbroken(known);
  const shapes = layers.map(({ tone }, below) => {
    const edges = runs.map((run) => `M${points(run, below + 1).join(" ")}`);
    const areas = runs.map((run, index) => `${edges[index]} ${points(run, below).reverse().join(" ")}Z`);
    const area = svg("path", { class: "area", d: areas.join("") });
    return svg("g", { class: tone }, area, svg("path", { class: "edge", d: edges.join("") }));
  });
  const grid = [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WINDOW_SECONDS}`).join("");
  const frame = {
    class: "chart",
    viewBox: `0 -2 ${WINDOW_SECONDS} ${HEIGHT + 4}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} in the last minute: at most ${count(peak)}`,
  };
  return html(
    "div",
    {},
    axis("axis top", count(top)),
    // Where an upper layer is empty, the edge that shows is that of the layer below it.
    svg("svg", frame, svg("path", { class: "grid", d: grid }), ...shapes.reverse()),
    axis("axis", "1 min ago", "now"),
  );
}

/**
 * Only a picture: its figures must stand beside it.
 * @param {{value: number, tone: string}[]} parts
 * @param {number} whole The least that the full width stands for.
 * @returns {Element}
 */
export function bar(parts, whole) {
  /** @type {(end: number) => number} */
  const upTo = (end) => sum(parts.slice(0, end), (part) => part.value);
  const viewBox = `0 0 ${Math.max(whole, upTo(parts.length), 1)} 1`;
  const rectangles = parts.map(({ value, tone }, index) =>
    svg("rect", { class: tone, x: `${upTo(index)}`, width: `${value}`, height: "1" }),
  );
  return svg("svg", { class: "bar", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, ...rectangles);
}

/** @type {(kind: string, ...labels: string[]) => Element} */
const axis = (kind, ...labels) =>
  html("p", { class: kind, "aria-hidden": "true" }, ...labels.map((label) => html("span", {}, label)));

/**
 * @param {number} peak
 * @returns {number} A round number, and at least 4, so that one client does not look like a crowd.
 */
function roundedUp(peak) {
  if (peak <= 4) return 4;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * power >= peak) ?? 10);
}

/**
 * @param {Reading[]} readings
 * @returns {Reading[][]}
 */
function unbroken(readings) {
  /** @type {Reading[][]} */
  const runs = [];
  let last = -Infinity;
  for (const reading of readings) {
    if (reading.time - last > GAP_SECONDS) runs.push([]);
    runs.at(-1)?.push(reading);
    last = reading.time;
  }
  return runs;
}
