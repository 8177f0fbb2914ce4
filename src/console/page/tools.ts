// What a click on the map does: it places @myLoc, or a corner of a shape that becomes a parameter.
import type { Geometry } from "geojson";
import * as L from "leaflet";
import { byId, setText } from "./dom";
import { map } from "./map";
import { box, hasParam, LOCATION, OUTLINE, point, polygon, setParam } from "./params";

const CIRCLE_CORNERS = 72;
const EARTH_RADIUS = 6371000;
const SNAP_PIXELS = 10;

const hints: Record<string, string> = {
  box: "Click two opposite corners. Esc cancels.",
  circle: "Click the centre, then the edge. Esc cancels.",
  polygon: "Click each corner, then the first or the last again. Esc cancels.",
};

const buttons = [...byId("tools").querySelectorAll("button")];
const sketch = L.geoJSON(undefined, {
  style: { ...OUTLINE, dashArray: "4 4" },
  interactive: false,
});
let tool = "point";
let corners: L.LatLng[] = [];

/** The points that are as far from the centre, on the globe, as the edge is. */
function circle(centre: L.LatLng, edge: L.LatLng) {
  const { sin, cos, asin, atan2, PI } = Math;
  const arc = centre.distanceTo(edge) / EARTH_RADIUS;
  const from = (centre.lat * PI) / 180;
  const corner = (_: unknown, index: number) => {
    const bearing = (-2 * PI * index) / CIRCLE_CORNERS;
    const to = asin(sin(from) * cos(arc) + cos(from) * sin(arc) * cos(bearing));
    const east = atan2(sin(bearing) * sin(arc) * cos(from), cos(arc) - sin(from) * sin(to));
    return L.latLng((to * 180) / PI, centre.lng + (east * 180) / PI);
  };
  return polygon(Array.from({ length: CIRCLE_CORNERS }, corner));
}

function shapeTo(first: L.LatLng, last: L.LatLng): Geometry {
  if (tool === "box") return box(L.latLngBounds(first, last));
  return tool === "circle" ? circle(first, last) : polygon([...corners, last]);
}

function choose(chosen: string) {
  tool = chosen;
  corners = [];
  sketch.clearLayers();
  setText(byId("tool-hint"), hints[tool] ?? "");
  for (const each of buttons) each.ariaPressed = String(each.dataset.tool === tool);
}

function finish(shape: Geometry) {
  let number = 1;
  while (hasParam(`${tool}${number}`)) number++;
  setParam(`${tool}${number}`, shape);
  choose("point");
}

function isAt(corner: L.LatLng | undefined, at: L.LatLng) {
  return corner && map.project(corner).distanceTo(map.project(at)) < SNAP_PIXELS;
}

function click(at: L.LatLng) {
  const first = corners[0];
  if (tool === "point") setParam(LOCATION, point(at));
  else if (isAt(first, at) || isAt(corners.at(-1), at)) {
    if (corners.length >= 3) finish(polygon(corners));
  } else if (first && tool !== "polygon") finish(shapeTo(first, at));
  else corners.push(at);
}

function preview(at: L.LatLng) {
  if (corners[0]) sketch.clearLayers().addData(shapeTo(corners[0], at));
}

export function startTools() {
  sketch.addTo(map);
  choose("point");
  for (const each of buttons)
    each.addEventListener("click", () => choose(each.dataset.tool ?? "point"));
  map.on("click", ({ latlng }) => click(latlng));
  map.on("mousemove", ({ latlng }) => preview(latlng));
  map.on("moveend", () => preview(map.getCenter()));
  map.getContainer().addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
    if (key === "Enter" && target === map.getContainer() && !ctrlKey && !metaKey)
      click(map.getCenter());
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") choose("point");
  });
}
