// Results on the map.
import type * as L from "leaflet";
import { CanvasLayer, type Painter } from "./canvas";
import { Dots, makeStamp } from "./dots";
import type { Layer, Row } from "./layer";
import { map } from "./map";
import { makeShape, type Point, type Shape } from "./shapes";

const PULSE_MS = 900;
const MAX_PULSES = 40;
const HIT_PIXELS = 9;
const MANY_ROWS = 700;

let layers: Layer[] = [];
let pulses: { at: Point; color: string; since: number }[] = [];
let highlighted: Row | undefined;

const pointOf = ({ box }: Shape): Point => [box[0], box[1]];
const pointsOf = (row: Row) => row.shapes.filter(({ kind }) => kind === "point").map(pointOf);

function paintOutline(painter: Painter, shape: Shape, opacity: number) {
  const { context } = painter;
  painter.trace(shape);
  context.globalAlpha = 0.12;
  if (shape.kind === "area") context.fill("evenodd");
  context.globalAlpha = opacity;
  context.stroke();
  context.globalAlpha = 1;
}

const outlines = new CanvasLayer(map, "outlines", 440, (painter) => {
  const { context } = painter;
  context.lineWidth = 1.5;
  for (const layer of layers) {
    context.fillStyle = context.strokeStyle = layer.color;
    for (const row of layer.rows.values()) {
      for (const shape of row.shapes)
        if (shape.kind !== "point" && painter.sees(shape)) paintOutline(painter, shape, 0.75);

      // The two places of a joined row belong together.
      if (row.shapes.length === 2 && layer.rows.size <= MANY_ROWS)
        paintOutline(painter, makeShape("line", [pointsOf(row)]), 0.25);
    }
  }
});

const markers = new CanvasLayer(map, "results", 450, (painter) => {
  const dots = new Dots(painter.context);
  for (const { color, rows } of layers) {
    const stamp = makeStamp(color, rows.size > MANY_ROWS ? 2.5 : rows.size > 50 ? 3.5 : 6);
    for (const row of rows.values())
      for (const { kind, box } of row.shapes)
        if (kind === "point") dots.stamp(stamp, painter.x(box[0]), painter.y(box[1]));
  }
  dots.show();
});

// What moves has a canvas to itself, so that the markers are not painted for it.
const effects = new CanvasLayer(map, "effects", 460, (painter) => {
  const { context } = painter;
  const now = performance.now();
  context.lineWidth = 2.5;
  context.strokeStyle = "#1c2430";
  for (const shape of highlighted?.shapes ?? []) {
    if (shape.kind === "point") painter.circle(pointOf(shape), 9);
    else painter.trace(shape);
    context.stroke();
  }
  pulses = pulses.filter(({ since }) => now - since < PULSE_MS);
  context.lineWidth = 1.5;
  for (const { at, color, since } of pulses) {
    const age = (now - since) / PULSE_MS;
    context.strokeStyle = color;
    context.globalAlpha = 0.7 * (1 - age);
    painter.circle(at, 5 + 11 * age);
    context.stroke();
  }
  if (pulses.length > 0) effects.invalidate();
});

export function showMarkers(shown: Layer[]) {
  layers = shown;
  outlines.invalidate();
  markers.invalidate();
}

/** Draws the eye to new rows, unless they are a flood. */
export function pulse(layer: Layer, added: Row[]) {
  if (pulses.length + added.length > MAX_PULSES) return;
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const at of added.flatMap(pointsOf))
    pulses.push({ at, color: layer.color, since: performance.now() });
  effects.invalidate();
}

export function highlight(row: Row | undefined) {
  if (row !== highlighted) effects.invalidate();
  highlighted = row;
}

/** The row that has a point, or the vertex of a line, nearest to a place. */
export function rowAt(place: L.LatLng): Row | undefined {
  const { x, y } = map.project(place, 0).divideBy(256);
  let least = HIT_PIXELS / (256 * 2 ** map.getZoom());
  let found: Row | undefined;
  const consider = (row: Row, { box, rings }: Shape) => {
    if (x < box[0] - least || x > box[2] + least || y < box[1] - least || y > box[3] + least)
      return;
    for (const vertex of rings.flat()) {
      const distance = Math.hypot(vertex[0] - x, vertex[1] - y);
      if (distance <= least) [least, found] = [distance, row];
    }
  };
  for (const layer of layers)
    for (const row of layer.rows.values()) for (const shape of row.shapes) consider(row, shape);
  return found;
}
