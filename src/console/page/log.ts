// The log of a query's events: the end of its feed, as a layer with a row for each result.
import { type FeedEntry, type Query, reportOf } from "./api";
import { sleep } from "./dom";
import { type Reader, readNewest, startOf } from "./history";
import type { Data } from "./json";
import { Layer, MAX_MATCHES } from "./layer";

/** All queries draw their seqs from one sequence, so a span of seqs may hold few of one query's. */
const WIDENING = 16;
const RETRY_MS = 1000;

const hasEventTimes = ({ options: { key, add_after, remove_after, cooldown } }: Query) =>
  Boolean(key ?? add_after ?? remove_after ?? cooldown);

export class Log extends Layer {
  private isReading = false;
  /** The names of the log's own columns, before and after those of the query. */
  private readonly leading: string[];
  private readonly trailing: string[];

  constructor(
    private readonly query: Query,
    readonly source: Layer,
    private readonly reader: Reader,
  ) {
    super(query.name, "matches");
    const isKeyed = reader === "events" && hasEventTimes(query);
    this.leading = isKeyed ? ["event_time", "op", "cause", "stay_seconds"] : ["at", "op"];
    this.trailing = isKeyed ? ["since", "at", "seq"] : ["seq"];
  }

  /** One of the log's own columns gives way to a column of the query that has its name. */
  private nameFor(column: string): string {
    return this.source.columns.includes(column) ? this.nameFor(`_${column}`) : column;
  }

  private append({ event, data }: FeedEntry) {
    const { op, event_time: time, since } = event;
    const known: Data = { ...event };
    if (op === "remove" && time && since)
      known.stay_seconds = (Date.parse(time) - Date.parse(since)) / 1000;
    const members = [...this.leading, ...this.trailing]
      .filter((column) => known[column] !== undefined)
      .map((column) => `${JSON.stringify(this.nameFor(column))}: ${JSON.stringify(known[column])}`);
    if (data !== "{}") members.push(data.slice(1, -1));
    this.add(`{${members.join(", ")}}`);
    this.seq = event.seq;
  }

  /** Looks ever further back from the end, so that a long feed is not read whole. */
  private async readEnd() {
    const start = startOf(this.query);
    for (let span = MAX_MATCHES; ; span *= WIDENING) {
      const after = Math.max(start, (this.source.seq ?? 0) - span);
      const entries = await readNewest(this.reader, this.title, after, MAX_MATCHES + 1);
      if (after === start || entries.length > MAX_MATCHES) return entries;
    }
  }

  /** Reads what the layer of the query has seen since the last time; false if that is nothing. */
  async refresh() {
    const seen = this.source.hasAskedForColumns ? this.source.seq : null;
    if (this.isReading || seen === null || (this.seq !== null && this.seq >= seen)) return false;
    this.isReading = true;
    try {
      const entries = await (this.seq === null
        ? this.readEnd()
        : readNewest(this.reader, this.title, this.seq, MAX_MATCHES + 1));
      for (const entry of entries.reverse()) this.append(entry);
      this.seq = Math.max(this.seq ?? 0, seen);
      this.note = undefined;
      this.trim();
    } catch (error) {
      this.note = `Reading the events failed: ${reportOf(error).message}`;
      await sleep(RETRY_MS);
    }
    const own = (columns: string[]) => columns.map((column) => this.nameFor(column));
    this.columns = [...own(this.leading), ...this.source.columns, ...own(this.trailing)];
    this.isReading = false;
    return true;
  }
}
