// The rows that the page holds of one query, or of one run.
import type { Data } from "./api";
import { shapesIn } from "./map";
import type { Shape } from "./shapes";

/** As in api.h. */
export const MAX_ROWS = 100_000;
const MAX_MATCHES = 20_000;
const COLORS = ["#2563d4", "#d6336c", "#0c8f7f", "#7a3fc4", "#d97706", "#4d7c0f"];

export interface Row {
  data: Data;
  shapes: Shape[];
  copies: number;
}

export class Layer {
  /** By their JSON, oldest first. Equal rows share an entry. */
  readonly rows = new Map<string, Row>();
  size = 0;
  /** How many rows were let go, to make room. */
  dropped = 0;
  /** The last result that is in rows; null before the first. */
  seq: number | null = null;
  note: string | undefined;
  hasEnded = false;

  constructor(
    readonly title: string,
    readonly color: string,
    /** Nothing is ever taken back, so the oldest rows can go. */
    readonly onlyGrows = false,
  ) {}

  add(data: Data): Row {
    const key = JSON.stringify(data);
    const row = this.rows.get(key) ?? { data, shapes: shapesIn(data), copies: 0 };
    row.copies++;
    this.size++;
    this.rows.delete(key);
    this.rows.set(key, row);
    return row;
  }

  remove(data: Data) {
    const key = JSON.stringify(data);
    const row = this.rows.get(key);
    if (!row) return;
    this.size--;
    if (--row.copies === 0) this.rows.delete(key);
  }

  clear() {
    this.rows.clear();
    this.size = this.dropped = 0;
  }

  trim() {
    for (const [key, row] of this.rows) {
      if (!this.onlyGrows || this.rows.size <= MAX_MATCHES) return;
      this.rows.delete(key);
      this.size -= row.copies;
      this.dropped += row.copies;
    }
  }
}

export function freeColor(taken: Iterable<Layer>) {
  const used = [...taken].map((layer) => layer.color);
  return COLORS.find((color) => !used.includes(color)) ?? COLORS[used.length % COLORS.length] ?? "";
}
