// The values of a result's columns: how they are written, and how they sort.
import type { Geometry, Position } from "geojson";
import { isDigits, type Json } from "./json";
import { isGeometry } from "./shapes";

const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?[+-]\d\d:\d\d$/;
const MAX_BRIEF_LENGTH = 280;

const collator = new Intl.Collator("en");
const coordinates = new Intl.NumberFormat("en", {
  minimumFractionDigits: 5,
  maximumFractionDigits: 5,
  useGrouping: false,
});
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dayAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "medium" });

export const isNumber = (value: Json | undefined) => typeof value === "number" || isDigits(value);

type Coordinates = Position | Coordinates[];
const isPosition = (part: Coordinates): part is Position => typeof part[0] === "number";

function coordinatesText(part: Coordinates): string {
  if (isPosition(part)) return part.join(" ");
  return `(${part.map(coordinatesText).join(", ")})`;
}

/** As PostGIS and QGIS read it. */
function wellKnownText(geometry: Geometry): string {
  const type = geometry.type.toUpperCase();
  const parts = "geometries" in geometry ? geometry.geometries : geometry.coordinates;
  if (parts.length === 0) return `${type} EMPTY`;
  if ("geometries" in geometry) return `${type}(${geometry.geometries.map(inFull).join(", ")})`;
  const nested = geometry.coordinates;
  return type + coordinatesText(isPosition(nested) ? [nested] : nested);
}

/** All of the value, as text. */
export function inFull(value: Json): string {
  if (typeof value === "string") return value;
  try {
    if (isGeometry(value)) return wellKnownText(value);
  } catch {
    // A jsonb column can hold what only looks like GeoJSON.
  }
  return JSON.stringify(value);
}

/** For a cell or a tooltip: a time is local, and what is long is cut. */
export function inBrief(value: Json) {
  if (typeof value === "string" && TIMESTAMP.test(value) && Date.parse(value)) {
    const time = new Date(value);
    const isToday = time.toDateString() === new Date().toDateString();
    return (isToday ? timeOfDay : dayAndTime).format(time);
  }
  if (isGeometry(value))
    return value.type === "Point" && value.coordinates.length > 0
      ? value.coordinates.map((coordinate) => coordinates.format(coordinate)).join(", ")
      : value.type.toLowerCase();
  const text = value === null ? "NULL" : inFull(value);
  return text.length > MAX_BRIEF_LENGTH ? `${text.slice(0, MAX_BRIEF_LENGTH)}…` : text;
}

const firstPosition = (part: unknown): unknown[] =>
  !Array.isArray(part) ? [] : Array.isArray(part[0]) ? firstPosition(part[0]) : part;

/** NULL comes last, as in SQL. Shapes go by their first corners, from west to east. */
export function compareValues(a: Json = null, b: Json = null) {
  if (typeof a === "number" && typeof b === "number") return a - b;
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (isGeometry(a) && isGeometry(b) && "coordinates" in a && "coordinates" in b) {
    const [here, there] = [firstPosition(a.coordinates), firstPosition(b.coordinates)];
    return Number(here[0]) - Number(there[0]) || Number(here[1]) - Number(there[1]) || 0;
  }
  const [left, right] = [inFull(a), inFull(b)];

  // To a collator, a time with a fraction of a second comes before the whole second.
  if (TIMESTAMP.test(left)) return left < right ? -1 : Number(left > right);
  return collator.compare(left, right);
}
