// The rows that the page holds of one query, of its events, or of one run.
import { call } from "./api";
import { type Data, type JsonText, parseData, parseExact } from "./json";
import { shapesIn } from "./map";
import type { Shape } from "./shapes";
import { selectColumns } from "./statement";

/** As in api.h. */
export const MAX_ROWS = 100_000;
export const MAX_MATCHES = 20_000;
export const COLORS = ["#2563d4", "#d6336c", "#0c8f7f", "#7a3fc4", "#d97706", "#4d7c0f"];

let lastSerial = 0;

export class Row {
  readonly serial = ++lastSerial;
  /** Its numbers may be rounded, which does for drawing and sorting. */
  readonly data: Data;
  readonly shapes: Shape[];
  /** An equal row that came before. */
  twin: Row | undefined;

  constructor(readonly text: JsonText) {
    this.data = parseData(text);
    this.shapes = shapesIn(this.data);
  }

  exact() {
    return parseExact(this.text) as Data;
  }
}

/** "run": rows that were read once. "changes": rows come and go. "matches": rows only come. */
export type LayerKind = "run" | "changes" | "matches";

export class Layer {
  /** Oldest first, by what a remove knows them by. Equal rows are the twins of one entry. */
  readonly rows = new Map<string | number, Row>();
  size = 0;
  /** How many rows were let go, to make room. */
  dropped = 0;
  /** The last result that is in rows; null before the first. */
  seq: number | null = null;
  note: string | undefined;
  hasEnded = false;
  /** In the order of the SELECT, once the database has told it. */
  columns: string[] = [];
  hasAskedForColumns = false;
  /** The numeric column that colours the shapes: "" for none, undefined until one is chosen. */
  colorBy: string | undefined;

  constructor(
    readonly title: string,
    readonly kind: LayerKind,
    readonly color = "",
    /** The SELECT. */
    readonly statement = "",
    /** The columns that identify a row, if the query has a key. */
    readonly key?: string[],
  ) {}

  /** Under a key, a remove has the last row of that key, which need not be the one that was added. */
  private identify(text: JsonText) {
    if (!this.key) return text;
    const data = parseExact(text) as Data;
    return JSON.stringify(this.key.map((column) => data[column]));
  }

  add(text: JsonText): Row {
    const row = new Row(text);
    const identity = this.kind === "changes" ? this.identify(text) : row.serial;
    row.twin = this.rows.get(identity);
    this.rows.set(identity, row);
    this.size++;
    return row;
  }

  remove(text: JsonText) {
    const identity = this.identify(text);
    const row = this.rows.get(identity);
    if (!row) return;
    this.size--;
    if (row.twin) this.rows.set(identity, row.twin);
    else this.rows.delete(identity);
  }

  clear() {
    this.rows.clear();
    this.size = this.dropped = 0;
  }

  trim() {
    for (const identity of this.rows.keys()) {
      if (this.kind !== "matches" || this.size <= MAX_MATCHES) return;
      this.rows.delete(identity);
      this.size--;
      this.dropped++;
    }
  }

  /** Every row, the equal ones too. */
  list() {
    const all: Row[] = [];
    for (const newest of this.rows.values())
      for (let row: Row | undefined = newest; row; row = row.twin) all.push(row);
    return all;
  }

  /** Rows have their members in jsonb's order, so the SELECT's must be asked for. */
  async loadColumns(params: Data) {
    try {
      const { value } = await call("run", { statement: selectColumns(this.statement), params });
      this.columns = parseData(value.rows[0] ?? "").names as string[];
    } catch {
      // Then columnsOf() goes by the rows.
    }
    this.hasAskedForColumns = true;
  }

  /** An error in the log has members of its own, which come last. */
  columnsOf(rows: Row[]) {
    const names = new Set(this.columns);
    for (const { data } of rows) for (const name in data) names.add(name);
    return [...names];
  }
}

export function freeColor(taken: Iterable<Layer>) {
  const used = [...taken].map((layer) => layer.color);
  return COLORS.find((color) => !used.includes(color)) ?? COLORS[used.length % COLORS.length] ?? "";
}
