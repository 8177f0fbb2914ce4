// Results in the list, and under the pointer.
import type * as L from "leaflet";
import type { Json } from "./api";
import { byId, count, element, keyedList, setText, showText, throttled } from "./dom";
import type { Layer, Row } from "./layer";
import { map, zoomTo } from "./map";
import { highlight, rowAt } from "./markers";
import { boxAround, isGeometry, toBounds } from "./shapes";

const LISTED_ROWS = 100;
const MAX_VALUE_LENGTH = 280;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?[+-]\d\d:\d\d$/;

const list = byId("results");
const tooltip = byId("tooltip");
let listed: Layer | undefined;
let isLive = false;

function format(value: Json) {
  if (typeof value === "string" && TIMESTAMP.test(value)) {
    const time = new Date(value);
    const isToday = time.toDateString() === new Date().toDateString();
    return isToday ? time.toLocaleTimeString() : time.toLocaleString();
  }
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text;
}

/** The text with the most words leads, and the other columns follow. */
function describe({ data, shapes }: Row) {
  const columns = Object.entries(data).filter(
    ([, value]) => shapes.length === 0 || !isGeometry(value),
  );
  const words = (value: Json) =>
    typeof value === "string" && /\p{L}/u.test(value) && !TIMESTAMP.test(value)
      ? value.split(" ", 50).length
      : 0;
  const lead = columns
    .filter(([, value]) => words(value) > 0)
    .sort((a, b) => words(b[1]) - words(a[1]))[0];
  const fields = columns
    .filter((column) => column !== lead)
    .flatMap(([name, value]) => [
      element("span", "", `${name}\u00a0`, element("b", "", format(value))),
      " ",
    ]);
  const headline = lead ? format(lead[1]) : columns.length === 0 ? (shapes[0]?.kind ?? "") : "";
  return [element("span", "headline", headline), element("span", "fields", ...fields)];
}

const showRows = keyedList<Row>(
  list,
  (row) => row,
  (row) => {
    const copies = element("span", "tag");
    const card = element("button", "", ...describe(row), copies);
    for (const kind of ["pointerenter", "focus"]) card.addEventListener(kind, () => highlight(row));
    for (const kind of ["pointerleave", "blur"])
      card.addEventListener(kind, () => highlight(undefined));
    card.addEventListener("click", () => {
      if (row.shapes.length > 0)
        map.panTo(toBounds(boxAround(row.shapes.map(({ box }) => box))).getCenter());
    });
    const update = () => setText(copies, row.copies > 1 ? `${row.copies} times` : "");
    return { node: element("li", "", card), update };
  },
);

function emptyText() {
  if (!listed)
    return "Run a query to see its rows here and on the map, or register it to watch them come and go.";
  return isLive && !listed.hasEnded
    ? "Nothing so far. Rows appear as soon as they match."
    : "No rows.";
}

function noteFor(rows: Row[]) {
  const isOffMap = (row: Row) =>
    row.shapes.length === 0 && Object.values(row.data).some(isGeometry);
  if (listed?.note || rows.length === 0 || !rows.every(isOffMap)) return listed?.note;
  return "These shapes are empty, or in a system that the map cannot show. Select ST_Transform(…, 4326).";
}

export const refreshResults = throttled(() => {
  const all = [...(listed?.rows.values() ?? [])];
  const rows = isLive ? all.slice(-LISTED_ROWS).reverse() : all.slice(0, LISTED_ROWS);
  const total = listed ? count(listed.size + listed.dropped, "row") : "";
  const held = listed?.dropped ? `, ${listed.size.toLocaleString("en")} shown` : "";

  setText(byId("results-title"), listed?.title ?? "");
  setText(byId("results-count"), total + held);
  showText(byId("results-note"), noteFor(rows));
  byId("fit").hidden = !rows.some((row) => row.shapes.length > 0);
  list.dataset.empty = emptyText();
  showRows(rows);
}, 250);

export function listResults(layer: Layer | undefined, live: boolean) {
  [listed, isLive] = [layer, live];
  refreshResults();
}

function showTooltip(event?: L.LeafletMouseEvent) {
  const row = event?.originalEvent.buttons === 0 ? rowAt(event.latlng) : undefined;
  highlight(row);
  tooltip.hidden = !row;
  if (!event || !row) return;
  tooltip.replaceChildren(...describe(row));
  const { x, y } = event.containerPoint;
  const size = map.getSize();
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, size.x - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${y + tooltip.offsetHeight + 22 < size.y ? y + 14 : y - 14 - tooltip.offsetHeight}px`;
}

map.on("mousemove", showTooltip);
map.on("mouseout movestart", () => showTooltip());
byId("fit").addEventListener("click", () =>
  zoomTo([...(listed?.rows.values() ?? [])].flatMap((row) => row.shapes)),
);
refreshResults();
