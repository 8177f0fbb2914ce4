// Results on the map.
import * as L from "leaflet";
import { CanvasLayer, type Painter } from "./canvas";
import { Dots } from "./dots";
import type { Layer, Row } from "./layer";
import { map } from "./map";
import { figure, type Scale, scaleOf, showLegends } from "./scale";
import { type Box, makeShape, type Point, type Shape } from "./shapes";

const PULSE_MS = 900;
const MAX_PULSES = 40;
const HIT_PIXELS = 9;
const MANY_ROWS = 700;
const MAX_LABELS = 60;
const LABEL_HEIGHT = 17;
const MIN_LABELLED_PIXELS = 30;

let layers: Layer[] = [];
let pulses: { at: Point; color: string; since: number }[] = [];
let highlighted: Row | undefined;
let pinned: Row | undefined;

const pointOf = ({ box }: Shape): Point => [box[0], box[1]];
const pointsOf = (row: Row) => row.shapes.filter(({ kind }) => kind === "point").map(pointOf);

function hasShapes({ rows }: Layer) {
  for (const { shapes } of rows.values()) if (shapes.length > 0) return true;
  return false;
}

function paintOutline(painter: Painter, shape: Shape, color: string, opacity: number) {
  const { context } = painter;
  context.fillStyle = context.strokeStyle = color;
  painter.trace(shape);
  context.globalAlpha = 0.12;
  context.lineWidth = 1.5;
  if (shape.kind === "area") context.fill("evenodd");
  context.globalAlpha = opacity;
  context.stroke();
  context.globalAlpha = 1;
}

function paintShaded(painter: Painter, shape: Shape, color: string) {
  const { context } = painter;
  const isArea = shape.kind === "area";
  painter.trace(shape);
  context.globalAlpha = 0.7;
  context.fillStyle = color;
  context.strokeStyle = isArea ? "#640f4540" : color;
  context.lineWidth = isArea ? 0.7 : 3;
  if (isArea) context.fill("evenodd");
  context.stroke();
  context.globalAlpha = 1;
}

/** Writes each area's number on it, if there are few and they have the room; below any that is in its way. */
function paintLabels(painter: Painter, scale: Scale, taken: Box[]) {
  const { context } = painter;
  Object.assign(context, { textAlign: "center", textBaseline: "middle", lineWidth: 4 });
  Object.assign(context, {
    font: "600 14px system-ui",
    fillStyle: "#1c2430",
    strokeStyle: "white",
  });
  for (const row of scale.layer.rows.values()) {
    const value = scale.numberIn(row);
    for (const { kind, box } of row.shapes) {
      const hasRoom = (box[2] - box[0]) * painter.scale >= MIN_LABELLED_PIXELS;
      if (value === undefined || kind !== "area" || !hasRoom) continue;
      const x = painter.x((box[0] + box[2]) / 2);
      const half = context.measureText(figure(value)).width / 2 + 3;
      let y = painter.y((box[1] + box[3]) / 2);
      const isInTheWay = ([left, top, right, bottom]: Box) =>
        x + half > left && x - half < right && y > top && y < bottom;
      while (taken.some(isInTheWay)) y += LABEL_HEIGHT;
      taken.push([x - half, y - LABEL_HEIGHT, x + half, y + LABEL_HEIGHT]);
      context.strokeText(figure(value), x, y);
      context.fillText(figure(value), x, y);
    }
  }
}

const outlines = new CanvasLayer(map, "outlines", 390, (painter) => {
  for (const layer of layers) {
    const scale = scaleOf(layer);
    for (const row of layer.rows.values()) {
      for (const shape of row.shapes) {
        if (shape.kind === "point" || !painter.sees(shape)) continue;
        if (scale && !scale.isFlat) paintShaded(painter, shape, scale.colorOf(row));
        else paintOutline(painter, shape, layer.color, 0.75);
      }

      // The two places of a joined row belong together.
      if (row.shapes.length === 2 && layer.rows.size <= MANY_ROWS)
        paintOutline(painter, makeShape("line", [pointsOf(row)]), layer.color, 0.25);
    }
  }
});

const dots = new Dots();

const markers = new CanvasLayer(map, "results", 450, (painter) => {
  if (!layers.some(hasShapes)) return;
  dots.begin(painter.context);
  for (const layer of layers) {
    const { color, rows } = layer;
    const scale = scaleOf(layer);
    const stampOf = dots.stampsOfRadius(rows.size > MANY_ROWS ? 2.5 : rows.size > 50 ? 3.5 : 6);
    const plain = stampOf(color);
    for (const row of rows.values())
      for (const { kind, box } of row.shapes)
        if (kind === "point")
          dots.stamp(
            scale ? stampOf(scale.colorOf(row)) : plain,
            painter.x(box[0]),
            painter.y(box[1]),
          );
  }
  dots.show(painter.context);
});

// The numbers lie over everything else.
const labels = new CanvasLayer(map, "labels", 610, (painter) => {
  const drawn = layers
    .flatMap((layer) => scaleOf(layer) ?? [])
    .filter(({ layer }) => hasShapes(layer));
  const taken: Box[] = [];
  for (const scale of drawn)
    if (scale.layer.rows.size <= MAX_LABELS) paintLabels(painter, scale, taken);
  showLegends(drawn);
});

// What moves has a canvas to itself, so that the markers are not painted for it.
const effects = new CanvasLayer(map, "effects", 460, (painter) => {
  if (!highlighted && !pinned && pulses.length === 0) return;
  const { context } = painter;
  const now = performance.now();
  context.lineWidth = 2.5;
  context.strokeStyle = "#1c2430";
  for (const shape of [highlighted, pinned].flatMap((row) => row?.shapes ?? [])) {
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

export function repaintMarkers() {
  outlines.invalidate();
  markers.invalidate();
  labels.invalidate();
}

export function showMarkers(shown: Layer[]) {
  layers = shown;
  repaintMarkers();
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

/** Keeps the row whose details are open marked. */
export function pin(row: Row | undefined) {
  pinned = row;
  effects.invalidate();
}

/** How far a place is from a point or a line. An area is as near as can be from within, yet a point or line in it comes first. */
function distanceTo({ kind, rings }: Shape, place: L.Point, reach: number) {
  let least = Infinity;
  let isInside = false;
  for (const ring of rings)
    for (const [index, [x, y]] of ring.entries()) {
      const [fromX, fromY] = ring[index - 1] ?? [x, y];
      const distance = L.LineUtil.pointToSegmentDistance(
        place,
        L.point(fromX, fromY),
        L.point(x, y),
      );
      least = Math.min(least, distance);
      if (
        y > place.y !== fromY > place.y &&
        place.x < x + ((fromX - x) * (place.y - y)) / (fromY - y)
      )
        isInside = !isInside;
    }
  if (kind !== "area") return least;
  return isInside ? reach : Infinity;
}

/** The row that is drawn at a place; of equally near ones, the uppermost. */
export function resultAt(at: L.LatLng) {
  const place = map.project(at, 0).divideBy(256);
  const { x, y } = place;
  const reach = HIT_PIXELS / (256 * 2 ** map.getZoom());
  let least = reach;
  let found: { layer: Layer; row: Row } | undefined;
  for (const layer of layers)
    for (const row of layer.rows.values())
      for (const shape of row.shapes) {
        const { box } = shape;
        if (x < box[0] - reach || x > box[2] + reach || y < box[1] - reach || y > box[3] + reach)
          continue;
        const distance = distanceTo(shape, place, reach);
        if (distance <= least) [least, found] = [distance, { layer, row }];
      }
  return found;
}
