// The parameters that can be seen on the map, with the handles that change them.
// Leaflet-Geoman gives a shape its handles. The parameter changes when a handle is let go.
import type { Geometry } from "geojson";
import * as L from "leaflet";
import { element, throttled } from "./dom";
import { box, circle, figureOf, isDrawable, OUTLINE, placeOf, point } from "./figures";
import type { Json } from "./json";
import { map } from "./map";
import { onParamChange, params, setParam, VIEW } from "./params";

const EDITING: L.PM.EditModeOptions = {
  allowSelfIntersection: false,
  draggable: false,
  removeLayerBelowMinVertexCount: false,
  snappable: false,
  limitMarkersToCount: 200,
};

type Outline = L.Polyline | L.Circle;

const drawn = new Map<string, L.Layer>();
/** The parameter that a handle is changing, whose layer must stay the one it is. */
let handled: string | undefined;

function change(name: string, value: Geometry) {
  handled = name;
  setParam(name, value);
  handled = undefined;
}

function makeMarker(name: string, at: L.LatLng) {
  const icon = L.divIcon({ className: "my-location", iconSize: [18, 18] });
  const marker = L.marker(at, { icon, draggable: true, zIndexOffset: 1000, title: `@${name}` });
  const follow = throttled(() => change(name, point(marker.getLatLng())), 100);
  return marker.on("drag dragend", follow);
}

function outlineOf(geometry: Geometry): L.Layer {
  const figure = figureOf(geometry);
  if (figure.kind === "box") return L.rectangle(figure.bounds, OUTLINE);
  if (figure.kind === "circle")
    return L.circle(figure.centre, { ...OUTLINE, radius: figure.radius });
  return L.GeoJSON.geometryToLayer({ type: "Feature", geometry, properties: {} }, OUTLINE);
}

function geometryOf(outline: Outline): Geometry {
  if (outline instanceof L.Circle) return circle(outline.getLatLng(), outline.getRadius());
  return outline instanceof L.Rectangle ? box(outline.getBounds()) : outline.toGeoJSON(6).geometry;
}

type Places = L.LatLng | Places[];

function shift(outline: Outline, from: L.LatLng, to: L.LatLng) {
  const offset = map.project(to).subtract(map.project(from));
  const moved = (part: Places): Places =>
    Array.isArray(part) ? part.map(moved) : map.unproject(map.project(part).add(offset));
  if (outline instanceof L.Circle) outline.setLatLng(moved(outline.getLatLng()) as L.LatLng);
  else outline.setLatLngs(moved(outline.getLatLngs()) as L.LatLng[]);
}

function topOf(outline: Outline) {
  const bounds = outline.getBounds();
  return L.latLng(bounds.getNorth(), bounds.getCenter().lng);
}

/** The name above a shape is the handle that moves all of it. */
function makeEditable(name: string, outline: Outline) {
  const html = element("span", "", `@${name}`);
  const icon = L.divIcon({ className: "shape-name", html, iconSize: [0, 0] });
  let last = topOf(outline);
  const label = L.marker(last, { icon, draggable: true, title: `Drag to move @${name}` });
  const commit = () => {
    label.setLatLng((last = topOf(outline)));
    change(name, geometryOf(outline));
  };

  label.on("dragstart", () => outline.pm.disable());
  label.on("drag", () => {
    shift(outline, last, label.getLatLng());
    last = label.getLatLng();
  });
  label.on("dragend", () => {
    outline.pm.enable(EDITING);
    commit();
  });
  outline.on("pm:edit", commit);
  outline.pm.enable(EDITING);
  return L.layerGroup([outline, label]).addTo(map);
}

function draw(name: string, value: Json | undefined) {
  if (name === handled || name === VIEW) return;
  drawn.get(name)?.remove();
  drawn.delete(name);
  if (!isDrawable(value)) return;
  const layer =
    value.type === "Point" ? makeMarker(name, placeOf(value.coordinates)) : outlineOf(value);
  layer.addTo(map);
  const isEditable = layer instanceof L.Polyline || layer instanceof L.Circle;
  drawn.set(name, isEditable ? makeEditable(name, layer as Outline) : layer);
}

export function startHandles() {
  for (const [name, value] of params) draw(name, value);
  onParamChange(draw);
}
