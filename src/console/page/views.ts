// The views shapes, consumers and sinks, as tables in the tab Engine.
import { call, type Features, reportOf } from "./api";
import { byId, element, keyedList, setText, short, showText } from "./dom";
import type { Data, Json } from "./json";
import { listedQueries } from "./queries";
import { figure } from "./scale";
import { inFull } from "./values";

type Column = [name: string, heading: string, format?: (value: number) => string];

const seconds = (value: number) => `${figure(value)} s`;
const megabytes = (value: number) => `${figure(value / 2 ** 20)} MB`;

const lagging: Column[] = [
  ["pending", "Pending", short],
  ["lag", "Lag", seconds],
];

/** The first column of each tells its rows apart. */
const views: Record<"shapes" | "consumers" | "sinks", Column[]> = {
  shapes: [
    ["shape", "Shape"],
    ["queries", "Queries", short],
    ["strategy", "Strategy"],
    ["rows", "Rows", short],
    ["candidates", "Candidates", short],
    ["results", "Results", short],
    ["busy", "Busy", seconds],
    ["memory_bytes", "Memory", megabytes],
    ["backlog_age", "Behind", seconds],
    ["listed", "Listed queries"],
  ],
  consumers: [["name", "Name"], ["state", "State"], ...lagging],
  sinks: [
    ["name", "Name"],
    ["wrapper", "Wrapper"],
    ["state", "State"],
    ["delivered", "Delivered", short],
    ...lagging,
    ["errors", "Errors", short],
    ["last_error", "Last error"],
  ],
};

function cellText(value: Json = null, format?: Column[2]) {
  if (value === null) return "";
  return format && typeof value === "number" ? format(value) : inFull(value);
}

/** A shape's name says nothing to a reader, and its queries' names do. */
function withListedQueries(row: Data) {
  const queries = listedQueries().filter(({ shape }) => shape === row.shape);
  return { ...row, listed: queries.map(({ name }) => name).join(", ") };
}

/** Gives the function that refreshes it. */
function makeView(view: keyof typeof views) {
  const columns = views[view];
  const classOf = ([name, , format]: Column) => (format ? "numeric" : name);
  const headings = columns.map((column) => element("th", classOf(column), column[1]));
  const body = element("tbody");
  const table = element("table", "", element("thead", "", element("tr", "", ...headings)), body);
  const note = element("p", "empty");
  const showRows = keyedList<Data>(
    body,
    (row) => row[columns[0]?.[0] ?? ""],
    () => {
      const cells = columns.map((column) => [column, element("td", classOf(column))] as const);
      const update = (row: Data) => {
        for (const [[name, , format], cell] of cells) setText(cell, cellText(row[name], format));
      };
      return { node: element("tr", "", ...cells.map(([, cell]) => cell)), update };
    },
  );
  byId(view).append(element("div", "scroller", table), note);

  return async (features: Features) => {
    if (features[view])
      try {
        const { value } = await call(view);
        showRows(view === "shapes" ? value.map(withListedQueries) : value);
        table.hidden = value.length === 0;
        showText(note, value.length === 0 ? `This role has no ${view}.` : undefined);
      } catch (error) {
        showText(note, reportOf(error).message);
      }
    byId(view).hidden = !features[view];
  };
}

const refreshers = (["shapes", "consumers", "sinks"] as const).map(makeView);

export async function refreshViews(features: Features) {
  for (const refresh of refreshers) await refresh(features);
}
