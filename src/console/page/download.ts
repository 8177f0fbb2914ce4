// Rows as files: CSV for a spreadsheet, and GeoJSON for a GIS.
import type { Geometry } from "geojson";
import { element } from "./dom";
import type { Json } from "./json";
import type { Row } from "./layer";
import { isGeometry } from "./shapes";
import { inFull, isNumber } from "./values";

/** Without it, Excel does not read the file as UTF-8. */
const BYTE_ORDER_MARK = "\ufeff";
const STARTS_A_FORMULA = /^[\t\r\n]|^\s*[=+\-@＝＋－＠]/;
const KEPT_URL_MS = 60_000;

/** Text is always quoted. NULL is an empty field, as COPY has it. */
function csvField(value: Json = null) {
  if (value === null) return "";
  const text = inFull(value);
  if (isNumber(value) || typeof value === "boolean") return text;
  return `"${STARTS_A_FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csv(columns: string[], rows: Row[]) {
  const line = (values: (Json | undefined)[]) => `${values.map(csvField).join(",")}\r\n`;
  const lines = rows.map((row) => {
    const data = row.exact();
    return line(columns.map((column) => data[column]));
  });
  return [BYTE_ORDER_MARK, line(columns), ...lines];
}

/**
 * The first column with shapes is the features' geometry, and the others are their properties.
 * A system other than longitude and latitude is named for the collection, where GDAL looks for it.
 */
function geoJson(columns: string[], rows: Row[]) {
  const shapeColumn = columns.find((column) => rows.some(({ data }) => isGeometry(data[column])));
  let system: Json | undefined;

  const features = rows.map((row) => {
    const data = row.exact();
    const shape = data[shapeColumn ?? ""];
    const { crs, ...geometry } = (isGeometry(shape) ? shape : {}) as Geometry & { crs?: Json };
    if (crs && !JSON.stringify(crs).includes('"EPSG:4326"')) system = crs;

    // An object would put the names that are numbers first.
    const properties = columns
      .filter((column) => column !== shapeColumn)
      .map((column) => `${JSON.stringify(column)}:${JSON.stringify(data[column] ?? null)}`);
    const geometryText = JSON.stringify(isGeometry(shape) ? geometry : null);
    return `{"type":"Feature","geometry":${geometryText},"properties":{${properties.join(",")}}}`;
  });
  const crs = system ? `"crs":${JSON.stringify(system)},` : "";
  return [`{"type":"FeatureCollection",${crs}"features":[\n`, features.join(",\n"), "\n]}\n"];
}

const formats = {
  csv: { write: csv, type: "text/csv" },
  geojson: { write: geoJson, type: "application/geo+json" },
};

export function download(
  format: keyof typeof formats,
  name: string,
  columns: string[],
  rows: Row[],
) {
  const { write, type } = formats[format];
  const link = element("a");
  link.href = URL.createObjectURL(new Blob(write(columns, rows), { type }));
  link.download = `${name.replace(/[^\p{L}\p{N}_-]+/gu, "_")}.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), KEPT_URL_MS);
}
