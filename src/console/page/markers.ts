// Results on the map.
import type * as L from "leaflet";
import { CanvasLayer, type Painter } from "./canvas";
import type { Layer, Row } from "./layer";
import { map } from "./map";
import { makeShape, type Point, type Shape } from "./shapes";

const PULSE_MS = 900;
const MAX_PULSES = 40;
const HIT_PIXELS = 9;
const MANY_ROWS = 1500;

let layers: Layer[] = [];
let pulses: { at: Point; color: string; since: number }[] = [];
let highlighted: Row | undefined;

const pointOf = ({ box }: Shape): Point => [box[0], box[1]];
const pointsOf = (row: Row) => row.shapes.filter(({ kind }) => kind === "point").map(pointOf);

/** Stamping a picture is several times as fast as filling a circle. */
function makeStamp(color: string, radius: number) {
  const size = Math.ceil(2 * (radius + 1.5) * devicePixelRatio);
  const stamp = new OffscreenCanvas(size, size);
  const context = stamp.getContext("2d");
  if (context) {
    context.arc(size / 2, size / 2, radius * devicePixelRatio, 0, 2 * Math.PI);
    context.fillStyle = color;
    context.strokeStyle = "#ffffffcc";
    context.lineWidth = (radius / 4) * devicePixelRatio;
    context.fill();
    context.stroke();
  }
  return stamp.transferToImageBitmap();
}

function paintOutline(painter: Painter, shape: Shape, opacity: number) {
  const { context } = painter;
  painter.trace(shape);
  context.globalAlpha = 0.12;
  if (shape.kind === "area") context.fill("evenodd");
  context.globalAlpha = opacity;
  context.stroke();
  context.globalAlpha = 1;
}

function paintLayer(painter: Painter, layer: Layer) {
  const { context } = painter;
  const isCrowded = layer.rows.size > MANY_ROWS;
  const stamp = makeStamp(layer.color, isCrowded ? 2.5 : layer.rows.size > 50 ? 3.5 : 6);
  const size = stamp.width / devicePixelRatio;
  const snap = (pixel: number) =>
    Math.round((pixel - size / 2) * devicePixelRatio) / devicePixelRatio;
  const points: Shape[] = [];

  context.fillStyle = context.strokeStyle = layer.color;
  context.lineWidth = 1.5;
  for (const row of layer.rows.values()) {
    for (const shape of row.shapes) {
      if (!painter.sees(shape)) continue;
      if (shape.kind === "point") points.push(shape);
      else paintOutline(painter, shape, 0.75);
    }
    // The two places of a joined row belong together.
    if (row.shapes.length === 2 && !isCrowded)
      paintOutline(painter, makeShape("line", [pointsOf(row)]), 0.25);
  }
  for (const { box } of points)
    context.drawImage(stamp, snap(painter.x(box[0])), snap(painter.y(box[1])), size, size);
  stamp.close();
}

const markers = new CanvasLayer(map, "results", 450, (painter) => {
  for (const layer of layers) paintLayer(painter, layer);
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
