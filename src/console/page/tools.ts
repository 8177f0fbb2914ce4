// What a click on the map does: it opens a result, or places @myLoc or a corner of a new shape.
import type { Geometry } from "geojson";
import * as L from "leaflet";
import { closeDetails, openDetails } from "./details";
import { byId, setText } from "./dom";
import { editor } from "./editor";
import { box, circle, isDrawable, OUTLINE, point, polygon } from "./figures";
import { map } from "./map";
import { resultAt } from "./markers";
import { message, type Offer, say } from "./messages";
import { freshName, LOCATION, params, setParam, VIEW } from "./params";
import { mentions, replaceTokens } from "./statement";

const SNAP_PIXELS = 10;

const hints: Record<string, string> = {
  point: `Click where @${LOCATION} is to be.`,
  box: "Click two opposite corners.",
  circle: "Click the centre, then the edge.",
  polygon: "Click each corner, then the first or the last again.",
};

const buttons = [...byId("tools").querySelectorAll("button")];
const sketch = L.geoJSON(undefined, {
  style: { ...OUTLINE, dashArray: "4 4" },
  interactive: false,
});
let tool = "select";
let corners: L.LatLng[] = [];
/** The parameter that the drawing is for, if it is not for a new one. */
let redrawn: string | undefined;

/** The parameters that are areas, oldest first. */
export const zoneNames = () =>
  [...params]
    .filter(([name, value]) => name !== VIEW && isDrawable(value) && value.type.endsWith("Polygon"))
    .map(([name]) => name);

function shapeTo(first: L.LatLng, last: L.LatLng): Geometry {
  if (tool === "box") return box(L.latLngBounds(first, last));
  return tool === "circle" ? circle(first, first.distanceTo(last)) : polygon([...corners, last]);
}

export function chooseTool(chosen: string, parameter?: string) {
  const hint = hints[chosen];
  [tool, redrawn, corners] = [chosen, parameter, []];
  sketch.clearLayers();
  setText(
    byId("tool-hint"),
    hint ? `${redrawn ? `Drawing @${redrawn} anew. ` : ""}${hint} Esc cancels.` : "",
  );
  map.getContainer().classList.toggle("drawing", tool !== "select");
  for (const each of buttons) each.ariaPressed = String(each.dataset.tool === tool);
}

/** A new shape changes no query. Whoever meant it to is offered that. */
function announce(name: string) {
  const used = zoneNames().filter((each) => each !== name && mentions(editor.input.value, each));
  const offers = used.flatMap((old): Offer[] => [
    [
      `Make it @${old}`,
      () => {
        setParam(old, params.get(name) ?? params.get(old));
        setParam(name, undefined);
        say();
      },
    ],
    [
      `Write it for @${old}`,
      () => {
        const draft = editor.read();
        const isOld = ({ text }: { text: string }) => text === `@${old}`;
        editor.write({ ...draft, statement: replaceTokens(draft.statement, isOld, `@${name}`) });
        say();
      },
    ],
  ]);
  const hint =
    used.length > 0
      ? `The statement, and the queries made from it, stay on @${used.join(" and @")}.`
      : "Use it in a statement, or choose an example for a zone. Drag its handles to reshape it, and its name to move it.";
  say(message("plain", { message: `The new shape is @${name}.`, hint }, ...offers));
}

function finish(shape: Geometry) {
  const name = redrawn ?? (tool === "point" ? LOCATION : freshName(tool));
  const isNew = !params.has(name);
  setParam(name, shape);
  if (isNew) announce(name);
  chooseTool("select");
}

function isAt(corner: L.LatLng | undefined, at: L.LatLng) {
  return corner && map.project(corner).distanceTo(map.project(at)) < SNAP_PIXELS;
}

/** A click beside the results closes the one that is open, or else places @myLoc. */
function select(at: L.LatLng) {
  const found = resultAt(at);
  if (found) openDetails(found.layer, found.row);
  else if (!closeDetails()) setParam(LOCATION, point(at));
}

function click(at: L.LatLng) {
  const first = corners[0];
  if (tool === "select") select(at);
  else if (tool === "point") finish(point(at));
  else if (isAt(first, at) || isAt(corners.at(-1), at)) {
    if (corners.length >= 3) finish(polygon(corners));
  } else if (first && tool !== "polygon") finish(shapeTo(first, at));
  else corners.push(at);
}

function preview(at: L.LatLng) {
  if (corners[0]) sketch.clearLayers().addData(shapeTo(corners[0], at));
}

/** Once the map shows where the data is. */
export function startTools() {
  const followView = () => setParam(VIEW, box(map.getBounds()));
  followView();

  // The very middle is where an example's zone has its number.
  const belowMiddle = map.containerPointToLatLng(map.getSize().divideBy(2).add([0, 32]));
  if (!params.has(LOCATION)) setParam(LOCATION, point(belowMiddle));
  map.on("moveend", followView);

  sketch.addTo(map);
  chooseTool("select");
  for (const each of buttons)
    each.addEventListener("click", () => chooseTool(each.dataset.tool ?? "select"));
  map.on("click", ({ latlng, originalEvent }) => {
    // The double click that ends a polygon does no more than that.
    if (tool !== "select" || originalEvent.detail < 2) click(latlng);
  });
  map.on("mousemove", ({ latlng }) => preview(latlng));
  map.on("moveend", () => preview(map.getCenter()));
  map.getContainer().addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey } = event;
    if (key !== "Enter" || target !== map.getContainer() || ctrlKey || metaKey) return;
    event.preventDefault();
    click(map.getCenter());
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") chooseTool("select");
  });
}
