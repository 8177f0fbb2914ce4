// One result in full: in a card that a click opens, and in brief under the pointer.
import type * as L from "leaflet";
import { byId, element, setText } from "./dom";
import type { Json } from "./json";
import type { Layer, Row } from "./layer";
import { map, zoomTo } from "./map";
import { highlight, pin, resultAt } from "./markers";
import { isGeometry } from "./shapes";
import { inBrief, inFull } from "./values";

const TOOLTIP_COLUMNS = 8;

const card = byId("details");
const tooltip = byId("tooltip");
let opened: Row | undefined;
let opener: Element | null = null;

function membersOf(layer: Layer, row: Row) {
  const data = row.exact();
  return layer
    .columnsOf([row])
    .filter((name) => Object.hasOwn(data, name))
    .map((name): [string, Json] => [name, data[name] ?? null]);
}

const definitions = (members: [string, Json][], write: (value: Json) => string) =>
  members.flatMap(([name, value]) => [
    element("dt", "", name),
    value === null ? element("dd", "null", "NULL") : element("dd", "", write(value)),
  ]);

/** The card keeps the row as it was, so that its text can be copied. */
export function openDetails(layer: Layer, row: Row) {
  const time = new Date().toLocaleTimeString();
  if (!card.contains(document.activeElement)) opener = document.activeElement;
  opened = row;
  setText(byId("details-title"), layer.title);
  setText(byId("details-time"), layer.kind === "changes" ? `as of ${time}` : "");
  byId("details-values").replaceChildren(...definitions(membersOf(layer, row), inFull));
  byId("details-zoom").hidden = row.shapes.length === 0;
  card.hidden = false;
  card.focus({ preventScroll: true });
  tooltip.hidden = true;
  pin(row);
}

/** False if none was open. */
export function closeDetails() {
  if (!opened) return false;
  if (card.contains(document.activeElement) && opener instanceof HTMLElement)
    opener.focus({ preventScroll: true });
  opened = undefined;
  card.hidden = true;
  pin(undefined);
  return true;
}

function showTooltip(event?: L.LeafletMouseEvent) {
  const isFree = event?.originalEvent.buttons === 0 && !byId("map").classList.contains("drawing");
  const found = isFree ? resultAt(event.latlng) : undefined;
  const members = found ? membersOf(found.layer, found.row) : [];
  const plain = members.filter(([, value]) => !isGeometry(value)).slice(0, TOOLTIP_COLUMNS);
  highlight(found?.row);
  byId("map").classList.toggle("over-result", found !== undefined);
  tooltip.hidden = plain.length === 0;
  if (!event || tooltip.hidden) return;
  tooltip.replaceChildren(...definitions(plain, inBrief));
  const { x, y } = event.containerPoint;
  const size = map.getSize();
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, size.x - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${y + tooltip.offsetHeight + 22 < size.y ? y + 14 : y - 14 - tooltip.offsetHeight}px`;
}

map.on("mousemove", showTooltip);
map.on("mouseout movestart", () => showTooltip());
byId("details-close").addEventListener("click", closeDetails);
byId("details-zoom").addEventListener("click", () => zoomTo(opened?.shapes ?? []));
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") closeDetails();
});
