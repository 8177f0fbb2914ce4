// The map, and what lies under the results: countries, tiles and the backdrop.
import * as L from "leaflet";
import "@geoman-io/leaflet-geoman-free";
import { feature } from "topojson-client";
import type { GeometryCollection, Topology } from "topojson-specification";
import { CanvasLayer, type Painter } from "./canvas";
import { element } from "./dom";
import type { Data } from "./json";
import { recall, remember } from "./memory";
import * as shapes from "./shapes";

type World = Topology<{ countries: GeometryCollection }>;

interface Ground {
  shape: shapes.Shape;
  color: string;
  width: number;
}

const savedView = recall("view");
export const hasSavedView = savedView !== undefined;

export const map = L.map("map", {
  center: savedView ? [savedView[0], savedView[1]] : [25, 0],
  zoom: savedView?.[2] ?? 2,
  minZoom: 1,
  maxZoom: 19,
  zoomSnap: 0.25,
  zoomControl: false,
  doubleClickZoom: false,
  maxBounds: L.latLngBounds([-90, -270], [90, 270]),
});
L.control.zoom({ position: "topright" }).addTo(map);
L.control.scale({ imperial: false }).addTo(map);
map.attributionControl.setPrefix('<a href="licences.txt">Leaflet, Geoman, Natural Earth</a>');
map.on("moveend", () =>
  remember("view", [map.getCenter().lat, map.getCenter().lng, map.getZoom()]),
);

new ResizeObserver(() => map.invalidateSize()).observe(map.getContainer());

let countries: shapes.Shape[] = [];
let backdrop: Ground[] = [];

const countryLayer = new CanvasLayer(map, "countries", 100, (painter) => {
  const seen = countries.filter((country) => painter.sees(country));
  if (seen.length === 0) return;
  const { context } = painter;
  context.fillStyle = "#f6f5f1";
  context.strokeStyle = "#c2c7cc";
  context.lineWidth = 0.7;
  for (const country of seen) {
    painter.trace(country);
    context.fill("evenodd");
    context.stroke();
  }
});

function paintGround(painter: Painter, { shape, color, width }: Ground) {
  const { context } = painter;
  context.fillStyle = context.strokeStyle = color;
  context.lineWidth = width;
  if (shape.kind === "point") painter.circle([shape.box[0], shape.box[1]], width);
  else painter.trace(shape);
  if (shape.kind === "line") context.stroke();
  else context.fill("evenodd");
}

const backdropLayer = new CanvasLayer(map, "backdrop", 250, (painter) => {
  for (const ground of backdrop) if (painter.sees(ground.shape)) paintGround(painter, ground);
});

/** A ring that crosses the antimeridian goes on beyond it, and one around the pole is closed there. */
function unwrap(ring: shapes.Point[]): shapes.Point[] {
  const start = ring[0]?.[0] ?? 0;
  let last = start;
  const points = ring.map(([x, y]): shapes.Point => [(last = x - Math.round(x - last)), y]);
  return Math.abs(last - start) < 0.5 ? points : [...points, [last, 1], [start, 1]];
}

/** What then reaches beyond one edge of the world comes in again at the other. */
function onBothSides(rings: shapes.Point[][]) {
  const shifted = (by: number) =>
    rings.map((ring) => ring.map(([x, y]): shapes.Point => [x + by, y]));
  const { box } = shapes.makeShape("area", rings);
  const shifts = box[0] < -0.001 ? [0, 1] : box[2] > 1.001 ? [0, -1] : [0];
  return shifts.map((by) => shapes.makeShape("area", shifted(by)));
}

export async function loadCountries() {
  const world = (await (await fetch("world.json")).json()) as World;
  const { features } = feature(world, world.objects.countries);
  countries = features
    .flatMap((country) => shapes.shapesOf(country.geometry))
    .flatMap(({ rings }) => rings.flatMap((ring) => onBothSides([unwrap(ring)])));
  countryLayer.invalidate();
}

export function addTiles(address: string, credit: string) {
  // Leaflet takes the attribution for HTML.
  const attribution = new XMLSerializer().serializeToString(element("span", "", credit));
  L.tileLayer(address, { maxZoom: 19, noWrap: true, attribution: credit && attribution }).addTo(
    map,
  );
}

export function shapesIn(data: Data) {
  let found: shapes.Shape[] = [];
  for (const column in data) {
    const value = data[column];
    if (!shapes.isGeometry(value)) continue;
    found = found.length > 0 ? found.concat(shapes.shapesOf(value)) : shapes.shapesOf(value);
  }
  return found;
}

/** Rows with a geometry, and perhaps a "color" and a "width". */
export function setBackdrop(rows: Data[]) {
  backdrop = rows.flatMap((row) =>
    shapesIn(row).map((shape) => ({
      shape,
      color: typeof row.color === "string" ? row.color : "#cfd3d8",
      width: typeof row.width === "number" ? Math.abs(row.width) : 1.5,
    })),
  );
  backdropLayer.invalidate();
}

export function zoomTo(targets: shapes.Shape[], animate = true) {
  if (targets.length === 0) return;
  const bounds = shapes.toBounds(shapes.boxAround(targets.map((shape) => shape.box)));
  map.fitBounds(bounds, { padding: [16, 16], maxZoom: 16, animate });
}
