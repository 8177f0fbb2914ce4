// The parameters: their values, their list, and those that can be seen on the map.
import type { Geometry } from "geojson";
import * as L from "leaflet";
import type { Data, Json } from "./api";
import { button, byId, element, find, keyedList, setText, throttled, type View } from "./dom";
import { map } from "./map";
import { recall, remember } from "./memory";
import { clamp, isGeometry, shapesOf } from "./shapes";
import { mentions } from "./statement";

const VIEW = "currentMapView";
export const LOCATION = "myLoc";
export const OUTLINE = { color: "#b4500b", weight: 1.5, fillOpacity: 0.04, interactive: false };

const DEGREES = new Intl.NumberFormat("en", { minimumFractionDigits: 5, maximumFractionDigits: 5 });

const values = new Map<string, Json>();
const drawn = new Map<string, L.Layer>();
const listeners: ((name: string, value: Json) => void)[] = [];

export const onParamChange = (listener: (typeof listeners)[number]) => listeners.push(listener);
export const hasParam = (name: string) => values.has(name);

export const position = ({ lng, lat }: L.LatLng) =>
  [clamp(lng, -180, 180), clamp(lat, -90, 90)].map((degrees) => Number(degrees.toFixed(6)));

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

/** Other JSON, mistyped GeoJSON among it, is edited as text. */
const isDrawable = (value: Json): value is Geometry =>
  isGeometry(value) && shapesOf(value).length > 0;

function makeMarker(name: string, at: L.LatLng) {
  const icon = L.divIcon({ className: "my-location", iconSize: [18, 18] });
  const marker = L.marker(at, { icon, draggable: true, zIndexOffset: 1000, title: `@${name}` });
  const follow = throttled(() => setParam(name, point(marker.getLatLng())), 100);
  return marker.on("drag dragend", follow);
}

function draw(name: string, value: Json) {
  const old = drawn.get(name);
  const shape = isDrawable(value) && name !== VIEW ? value : undefined;
  const at =
    shape?.type === "Point" && L.GeoJSON.coordsToLatLng(shape.coordinates as [number, number]);

  // A marker that is being dragged must stay the one it is.
  if (at && old instanceof L.Marker) {
    if (!old.getLatLng().equals(at, 1e-6)) old.setLatLng(at);
    return;
  }
  old?.remove();
  drawn.delete(name);
  if (!shape) return;
  const label = element("span", "", `@${name}`);
  const options = { permanent: true, direction: "center", className: "shape-name" } as const;
  const layer = at ? makeMarker(name, at) : L.geoJSON(shape, OUTLINE).bindTooltip(label, options);
  drawn.set(name, layer.addTo(map));
}

function describe(name: string, value: Geometry) {
  if (name === VIEW) return "follows the map";
  if (value.type === "Point")
    return value.coordinates.map((degrees) => DEGREES.format(degrees)).join(", ");
  return value.type.toLowerCase();
}

/** What is no JSON is a string. */
function readValue(text: string) {
  try {
    return JSON.parse(text) as Json;
  } catch {
    return text;
  }
}

function paramView([name, first]: [string, Json]): View<[string, Json]> {
  const label = element("code", "parameter grow", `@${name}`);
  const summary = element("span", "muted grow");
  const input = element("input", "grow");
  const node = element("li", "", label, isDrawable(first) ? summary : input);

  input.ariaLabel = `Value of ${name}`;
  input.addEventListener("change", () => setParam(name, readValue(input.value)));
  if (name !== VIEW && name !== LOCATION)
    node.append(button("quiet remove", "×", () => removeParam(name), `Remove ${name}`));
  const update = ([, value]: [string, Json]) => {
    if (isDrawable(value)) setText(summary, describe(name, value));
    else if (document.activeElement !== input)
      input.value =
        typeof value === "string" && readValue(value) === value ? value : JSON.stringify(value);
  };
  return { node, update };
}

const showList = keyedList(
  byId("params"),
  ([name, value]) => `${name} ${String(isDrawable(value))}`,
  paramView,
);

function store() {
  showList([...values]);
  remember("params", [...values]);
}

export function setParam(name: string, value: Json) {
  draw(name, value);
  values.set(name, value);
  store();
  for (const listener of listeners) listener(name, value);
}

export function addMissingParams(params: Data) {
  for (const [name, value] of Object.entries(params)) if (!values.has(name)) setParam(name, value);
}

function removeParam(name: string) {
  draw(name, null);
  values.delete(name);
  store();
}

export const paramsFor = (statement: string): Data =>
  Object.fromEntries([...values].filter(([name]) => mentions(statement, name)));

/** Once the map shows where the data is. */
export function startParams() {
  const followView = () => setParam(VIEW, box(map.getBounds()));
  const saved = recall("params") ?? [[LOCATION, point(map.getCenter())]];

  followView();
  for (const [name, value] of saved) if (name !== VIEW) setParam(name, value);
  map.on("moveend", followView);

  const form = find("new-param", HTMLFormElement);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const name = find("param-name", HTMLInputElement).value.replace("@", "");
    setParam(name, readValue(find("param-value", HTMLInputElement).value));
    form.reset();
  });
}
