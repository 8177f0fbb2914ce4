// One page of rows, as a table.
import { button, byId, element, keyedList, setText, type View } from "./dom";
import type { Row } from "./layer";
import { highlight } from "./markers";
import { compareValues, inBrief, isNumber } from "./values";

/** By these columns, and then by when the rows came. */
export interface Order {
  columns: string[];
  isDescending: boolean;
}

interface Line {
  /** A row that takes the place of one with the same identity takes its element too. */
  identity: string;
  row: Row;
  columns: string[];
  numeric: Set<string>;
}

export interface Page {
  columns: string[];
  rows: Row[];
  order: Order;
  /** The columns whose values stay the same when a row is updated, if rows are. */
  identifying?: string[];
}

/** The first so many rows in that order. It sorts few at a time, since a live list does it often. */
export function firstRows(rows: Row[], { columns, isDescending }: Order, limit = Infinity) {
  const ascending = (a: Row, b: Row) => {
    for (const column of columns) {
      const difference = compareValues(a.data[column], b.data[column]);
      if (difference !== 0) return difference;
    }
    return a.serial - b.serial;
  };
  const compare = isDescending ? (a: Row, b: Row) => ascending(b, a) : ascending;
  let best: Row[] = [];
  let last: Row | undefined;
  for (const row of isDescending ? rows.toReversed() : rows) {
    if (last && compare(row, last) > 0) continue;
    if (best.push(row) < 2 * limit) continue;
    best = best.sort(compare).slice(0, limit);
    last = best.at(-1);
  }
  return best.sort(compare).slice(0, limit);
}

function lineView(first: Line, onOpen: (row: Row) => void): View<Line> {
  const node = element("tr");
  let shown: Line | undefined;
  const row = () => (shown ?? first).row;

  node.tabIndex = -1;
  for (const kind of ["pointerenter", "focus"]) node.addEventListener(kind, () => highlight(row()));
  for (const kind of ["pointerleave", "blur"])
    node.addEventListener(kind, () => highlight(undefined));
  node.addEventListener("click", () => {
    if (!hasSelection()) onOpen(row());
  });
  node.addEventListener("keydown", (event) => {
    const { nextElementSibling: next, previousElementSibling: previous } = node;
    const target = { ArrowDown: next, ArrowUp: previous }[event.key];
    if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) onOpen(row());
    else if (target instanceof HTMLElement) target.focus();
    else return;
    event.preventDefault();
  });

  const update = (line: Line) => {
    if (line.row === shown?.row && String(line.columns) === String(shown.columns)) return;
    const data = line.row.exact();
    shown = line;
    while (node.cells.length > line.columns.length) node.deleteCell(-1);
    line.columns.forEach((column, index) => {
      const cell = node.cells[index] ?? node.insertCell();
      const value = Object.hasOwn(data, column) ? data[column] : undefined;
      setText(cell, value === undefined ? "" : inBrief(value));
      cell.className = value === null ? "null" : "";
      cell.classList.toggle("numeric", line.numeric.has(column));
    });
  };
  return { node, update };
}

/** Is some of the table's text selected? */
export function hasSelection() {
  const selection = getSelection();
  return selection?.isCollapsed === false && byId("results").contains(selection.anchorNode);
}

/** Gives the function that shows a page. */
export function makeTable(onSort: (column: string) => void, onOpen: (row: Row) => void) {
  const body = byId("results-rows");
  const showLines = keyedList<Line>(
    body,
    (line) => line.identity,
    (line) => lineView(line, onOpen),
  );
  const showHeadings = keyedList<[column: string, order: Order, isNumeric: boolean]>(
    byId("results-columns"),
    ([column]) => column,
    ([column]) => {
      const node = element(
        "th",
        "",
        button("", column, () => onSort(column)),
      );
      node.scope = "col";
      const update = ([, order, isNumeric]: [string, Order, boolean]) => {
        const direction = order.isDescending ? "descending" : "ascending";
        node.ariaSort = order.columns[0] === column ? direction : null;
        node.className = isNumeric ? "numeric" : "";
      };
      return { node, update };
    },
  );

  return (page: Page) => {
    const { columns, rows, identifying } = page;
    const numeric = new Set(
      columns.filter((column) => rows.some(({ data }) => isNumber(data[column]))),
    );
    const seen = new Map<string, number>();
    const lines = rows.map((row) => {
      const key = JSON.stringify(identifying?.map((column) => row.data[column]) ?? row.serial);
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return { identity: `${key} ${seen.get(key) ?? 0}`, row, columns, numeric };
    });
    showHeadings(columns.map((column) => [column, page.order, numeric.has(column)]));
    showLines(lines);

    // Tab stops at the first row only; the arrow keys go on from there.
    for (const line of body.querySelectorAll("tr")) line.tabIndex = line.sectionRowIndex ? -1 : 0;
  };
}
