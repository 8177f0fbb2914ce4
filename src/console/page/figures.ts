// Points, boxes, circles and polygons on the map, as the GeoJSON that a parameter holds.
import type { Geometry, Position } from "geojson";
import * as L from "leaflet";
import type { Json } from "./json";
import { clamp, isGeometry, shapesOf } from "./shapes";

const CIRCLE_CORNERS = 72;
const EARTH_RADIUS = 6371000;

export const OUTLINE = { color: "#b4500b", weight: 1.5, fillOpacity: 0.04, interactive: false };

const position = ({ lng, lat }: L.LatLng) =>
  [clamp(lng, -180, 180), clamp(lat, -90, 90)].map((degrees) => Number(degrees.toFixed(6)));

export const placeOf = ([longitude = 0, latitude = 0]: Position) => L.latLng(latitude, longitude);

/** Other JSON, mistyped GeoJSON among it, is edited as text. */
export const isDrawable = (value: Json | undefined): value is Geometry =>
  isGeometry(value) && shapesOf(value).length > 0;

export const point = (at: L.LatLng): Geometry => ({ type: "Point", coordinates: position(at) });

export function polygon(corners: L.LatLng[]): Geometry {
  return { type: "Polygon", coordinates: [[...corners, ...corners.slice(0, 1)].map(position)] };
}

export const box = (bounds: L.LatLngBounds) =>
  polygon([
    bounds.getSouthWest(),
    bounds.getSouthEast(),
    bounds.getNorthEast(),
    bounds.getNorthWest(),
  ]);

/** The points that are so many metres from the centre, on the globe. The first is due north. */
export function circle(centre: L.LatLng, radius: number) {
  const { sin, cos, asin, atan2, PI } = Math;
  const arc = radius / EARTH_RADIUS;
  const from = (centre.lat * PI) / 180;
  const corner = (_: unknown, index: number) => {
    const bearing = (-2 * PI * index) / CIRCLE_CORNERS;
    const to = asin(sin(from) * cos(arc) + cos(from) * sin(arc) * cos(bearing));
    const east = atan2(sin(bearing) * sin(arc) * cos(from), cos(arc) - sin(from) * sin(to));
    return L.latLng((to * 180) / PI, centre.lng + (east * 180) / PI);
  };
  return polygon(Array.from({ length: CIRCLE_CORNERS }, corner));
}

export type Figure =
  | { kind: "box"; bounds: L.LatLngBounds }
  | { kind: "circle"; centre: L.LatLng; radius: number }
  | { kind: "polygon" };

/** What a polygon was drawn as. Its corners tell, so this also works for one from another tab. */
export function figureOf(geometry: Geometry): Figure {
  const rings = geometry.type === "Polygon" && geometry.coordinates.length === 1;
  const corners = rings ? (geometry.coordinates[0] ?? []).map(placeOf) : [];
  const bounds = L.latLngBounds(corners);

  if (
    corners.length === 5 &&
    JSON.stringify(box(bounds)) === JSON.stringify(polygon(corners.slice(0, 4)))
  )
    return { kind: "box", bounds };
  if (corners.length === CIRCLE_CORNERS + 1) {
    const centre = bounds.getCenter();
    const distances = corners.map((corner) => centre.distanceTo(corner));
    const radius = distances[0] ?? 0;
    if (distances.every((distance) => Math.abs(distance - radius) < 0.3 + radius / 1000))
      return { kind: "circle", centre, radius };
  }
  return { kind: "polygon" };
}
