// The pane under the map: the rows of the selected query or run, or the log of its events.
import { showBuckets } from "./buckets";
import { openDetails } from "./details";
import { byId, count, find, setText, showText, throttled } from "./dom";
import { download } from "./download";
import type { Layer, Row } from "./layer";
import { Log } from "./log";
import { zoomTo } from "./map";
import { repaintMarkers } from "./markers";
import { recall, remember } from "./memory";
import { colorColumnOf, numericColumns } from "./scale";
import { clamp, isGeometry } from "./shapes";
import { firstRows, hasSelection, makeTable, type Order } from "./table";
import { currentTab, onTabChange } from "./tabs";

const PAGE_ROWS = 100;
const REFRESH_MS = 250;

const colorMenu = find("color-by", HTMLSelectElement);
let answer: Layer | undefined;
let log: Log | undefined;
/** The one of those two that the open tab is for. */
let listed: Layer | undefined;
/** Its rows as they were last taken, and how many more there were. */
let rows: Row[] = [];
let dropped = 0;
let chosenOrder: Order | undefined;
let page = 0;
let isPaused = false;
let isPressed = false;

const number = (value: number) => value.toLocaleString("en");

/** An answer is sorted, so that its rows keep their places; of what only comes, the newest is first. */
function orderOf(layer: Layer): Order {
  const all = layer.kind === "changes" ? layer.columnsOf(rows.slice(0, 1)) : [];
  return {
    columns: [...(chosenOrder?.columns ?? []), ...all],
    isDescending: chosenOrder?.isDescending ?? layer.kind === "matches",
  };
}

const showPage = makeTable(
  (column) => {
    const before = listed && orderOf(listed);
    chosenOrder = {
      columns: [column],
      isDescending: before?.columns[0] === column && !before.isDescending,
    };
    turnTo(0);
  },
  (row) => listed && openDetails(listed, row),
);

function emptyText() {
  if (listed?.kind !== "run" && listed?.seq === null) return "Reading…";
  if (currentTab() === "events")
    return listed
      ? "No events so far."
      : "Register a query, or choose one, to see what it has announced, when and why.";
  if (!listed)
    return "Run a query to see its rows here and on the map, or register it to watch them come and go.";
  return listed.kind !== "run" && !listed.hasEnded
    ? "Nothing so far. Rows appear as soon as they match."
    : "No rows.";
}

function noteFor(layer: Layer, shown: Row[]) {
  const isOffMap = (row: Row) =>
    row.shapes.length === 0 && Object.values(row.data).some(isGeometry);
  const which = layer.kind === "run" ? "first" : "last";
  const notes = [
    layer.note,
    dropped > 0 &&
      `The list is cut: it has the ${which} ${number(rows.length)} only, and so do the downloads.`,
    shown.length > 0 &&
      shown.every(isOffMap) &&
      "These shapes are empty, or in a system that the map cannot show. Select ST_Transform(…, 4326).",
  ];
  return notes.filter(Boolean).join(" ");
}

function showColorMenu(hasShapes: boolean, hasChart: boolean) {
  const columns =
    listed && listed === answer && (hasShapes || hasChart) ? numericColumns(listed) : [];
  byId("color-choice").hidden = columns.length === 0;
  setText(byId("color-label"), hasShapes ? "Colour by" : "Chart of");
  if (!listed || document.activeElement === colorMenu) return;
  const values = hasShapes ? ["", ...columns] : columns;
  if (String([...colorMenu.options].map(({ value }) => value)) !== String(values))
    colorMenu.replaceChildren(...values.map((value) => new Option(value || "nothing", value)));
  colorMenu.value = colorColumnOf(listed) ?? "";
}

/** Shows the rows that were last taken. */
function render() {
  page = clamp(page, 0, Math.max(0, Math.ceil(rows.length / PAGE_ROWS) - 1));
  const start = page * PAGE_ROWS;
  const order = listed ? orderOf(listed) : { columns: [], isDescending: false };
  const shown = firstRows(rows, order, start + PAGE_ROWS).slice(start);
  const columns = listed?.columnsOf(shown) ?? [];
  const identifying = listed?.kind === "changes" ? (listed.key ?? columns.slice(0, 1)) : undefined;
  const hasShapes = shown.some((row) => row.shapes.length > 0);
  const total =
    listed instanceof Log ? count(rows.length, "event") : count(rows.length + dropped, "row");

  showPage({ columns, rows: shown, order, identifying });
  showColorMenu(hasShapes, showBuckets(listed, rows));
  byId("results-bar").hidden = !listed;
  setText(byId("results-title"), listed?.title ?? "");
  setText(byId("results-count"), listed ? total : "");
  showText(byId("results-note"), listed && noteFor(listed, shown));
  showText(byId("results-empty"), rows.length === 0 ? emptyText() : undefined);
  byId("pages").hidden = rows.length <= PAGE_ROWS;
  setText(byId("page"), `${number(start + 1)}–${number(start + shown.length)}`);
  byId("previous-page").ariaDisabled = String(page === 0);
  byId("next-page").ariaDisabled = String(start + PAGE_ROWS >= rows.length);
  byId("fit").hidden = !hasShapes;
}

function showPause() {
  const isLive = listed !== undefined && listed.kind !== "run";
  const reason = isPaused ? "paused" : hasSelection() ? "paused while text is selected" : "";
  byId("pause").hidden = !isLive;
  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  setText(byId("paused"), isLive ? reason : "");
}

function takeRows() {
  rows = listed?.list() ?? [];
  dropped = listed?.dropped ?? 0;
  render();
}

/** The list also stands still under a pointer that is down, and while some of its text is selected. */
export const refreshResults = throttled(() => {
  if (currentTab() === "engine" || isPaused || isPressed || hasSelection()) return;
  if (listed instanceof Log) void listed.refresh().then((hasRead) => hasRead && refreshResults());
  takeRows();
}, REFRESH_MS);

function turnTo(wanted: number) {
  page = wanted;
  render();
  byId("results-scroller").scrollTop = 0;
}

function choose() {
  const wanted = currentTab() === "events" ? log : answer;
  if (wanted !== listed) {
    if (hasSelection()) getSelection()?.empty();
    [listed, chosenOrder, page, isPaused] = [wanted, undefined, 0, false];
  }
  if (!isPaused) takeRows();
  showPause();
  refreshResults();
}

export function listResults(layer: Layer | undefined, events?: Log) {
  [answer, log] = [layer, events];
  choose();
}

function colorBy(column: string) {
  if (!answer) return;
  answer.colorBy = column;
  if (answer.kind !== "run")
    remember("colorBy", [...new Map(recall("colorBy")).set(answer.title, column)]);
  repaintMarkers();
  render();
}

for (const format of ["csv", "geojson"] as const)
  byId(`download-${format}`).addEventListener("click", () => {
    if (!listed) return;
    const name = listed instanceof Log ? `${listed.title}_events` : listed.title;
    download(format, name, listed.columnsOf(rows), firstRows(rows, orderOf(listed)));
  });
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  showPause();
  refreshResults();
});
document.addEventListener("selectionchange", () => {
  showPause();
  refreshResults();
});
byId("results").addEventListener("pointerdown", ({ button }) => (isPressed = button === 0));
for (const kind of ["pointerup", "pointercancel"])
  document.addEventListener(kind, () => {
    if (isPressed) refreshResults();
    isPressed = false;
  });
byId("previous-page").addEventListener("click", () => turnTo(page - 1));
byId("next-page").addEventListener("click", () => turnTo(page + 1));
byId("fit").addEventListener("click", () => zoomTo(rows.flatMap((row) => row.shapes)));
colorMenu.addEventListener("change", () => colorBy(colorMenu.value));
onTabChange(choose);
