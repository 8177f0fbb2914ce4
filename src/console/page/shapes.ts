// GeoJSON, made ready for drawing: in Web Mercator, with the world from 0 to 1.
import type { Geometry, Position } from "geojson";
import * as L from "leaflet";

export type Point = [x: number, y: number];
export type Box = [left: number, top: number, right: number, bottom: number];

export interface Shape {
  kind: "point" | "line" | "area";
  rings: Point[][];
  box: Box;
}

export const MAX_LATITUDE = 85.0511;
const MERCATOR_WIDTH = 2 * Math.PI * 6378137;

export const clamp = (value: number, low: number, high: number) =>
  Math.min(high, Math.max(low, value));

function fromDegrees([longitude = 0, latitude = 0]: Position): Point {
  const sine = Math.sin((clamp(latitude, -MAX_LATITUDE, MAX_LATITUDE) * Math.PI) / 180);
  return [0.5 + longitude / 360, 0.5 - Math.atanh(sine) / (2 * Math.PI)];
}

const fromMetres = ([x = 0, y = 0]: Position): Point => [
  0.5 + x / MERCATOR_WIDTH,
  0.5 - y / MERCATOR_WIDTH,
];

export const toLatLng = ([x, y]: Point) =>
  L.CRS.EPSG3857.pointToLatLng(L.point(256 * clamp(x, 0, 1), 256 * clamp(y, 0, 1)), 0);

export const toBounds = (box: Box) =>
  L.latLngBounds(toLatLng([box[0], box[1]]), toLatLng([box[2], box[3]]));

function extend(all: Box, box: Box) {
  all[0] = Math.min(all[0], box[0]);
  all[1] = Math.min(all[1], box[1]);
  all[2] = Math.max(all[2], box[2]);
  all[3] = Math.max(all[3], box[3]);
}

export function boxAround(boxes: Iterable<Box>): Box {
  const all: Box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const box of boxes) extend(all, box);
  return all;
}

export function makeShape(kind: Shape["kind"], rings: Point[][]): Shape {
  const box: Box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const ring of rings) for (const [x, y] of ring) extend(box, [x, y, x, y]);
  return { kind, rings, box };
}

export function isGeometry(value: unknown): value is Geometry {
  if (typeof value !== "object" || !value || !("type" in value)) return false;
  if (value.type === "GeometryCollection")
    return "geometries" in value && Array.isArray(value.geometries);
  return (
    /^(Multi)?(Point|LineString|Polygon)$/.test(String(value.type)) &&
    "coordinates" in value &&
    Array.isArray(value.coordinates)
  );
}

function convert(geometry: Geometry, project: (position: Position) => Point): Shape[] {
  const shape = (kind: Shape["kind"], rings: Position[][]) =>
    makeShape(
      kind,
      rings.map((ring) => ring.map(project)),
    );

  switch (geometry.type) {
    case "Point":
      return geometry.coordinates.length > 0 ? [shape("point", [[geometry.coordinates]])] : [];
    case "MultiPoint":
      return geometry.coordinates.map((position) => shape("point", [[position]]));
    case "LineString":
      return [shape("line", [geometry.coordinates])];
    case "MultiLineString":
      return [shape("line", geometry.coordinates)];
    case "Polygon":
      return [shape("area", geometry.coordinates)];
    case "MultiPolygon":
      return geometry.coordinates.map((rings) => shape("area", rings));
    case "GeometryCollection":
      return geometry.geometries.flatMap((part) => convert(part, project));
  }
}

/** None if it is in a system that the map cannot show. Without an SRID it counts as degrees. */
export function shapesOf(geometry: Geometry): Shape[] {
  const { crs } = geometry as { crs?: { properties?: { name?: string } } };
  const system = crs?.properties?.name ?? "EPSG:4326";
  if (!["EPSG:4326", "EPSG:4269", "EPSG:4258", "EPSG:3857"].includes(system)) return [];
  try {
    const shapes = convert(geometry, system === "EPSG:3857" ? fromMetres : fromDegrees);
    return shapes.filter(({ box }) => box.every(Number.isFinite));
  } catch {
    // A jsonb column can hold what only looks like GeoJSON.
    return [];
  }
}
