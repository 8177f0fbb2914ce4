// Keeps layers up to date from the events of events.c, and reads on by seq after a lost connection.
import { type Report, token } from "./api";
import { type JsonText, parseData, parseReply } from "./json";
import { type Layer, MAX_ROWS, type Row } from "./layer";

/** The console sends something every five seconds. */
const SILENCE_MS = 20_000;
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;

interface Results {
  query: string;
  seq: number;
  reset: boolean;
  results: [op: "add" | "remove" | "error" | "end", data: JsonText][];
}

function apply(layer: Layer, { seq, reset, results }: Results): Row[] {
  const added: Row[] = [];
  if (reset) layer.clear();
  for (const [op, data] of results) {
    if (op === "add") added.push(layer.add(data));
    else if (op === "remove") layer.remove(data);
    else if (op === "error") layer.note = `A row was skipped: ${parseData(data).message as string}`;
    else layer.note = `The query has ended: ${parseData(data).reason as string}.`;
  }
  layer.seq = seq;
  layer.trim();
  return reset ? [] : added;
}

export class Feed {
  private source: EventSource | undefined;
  private timer: number | undefined;
  private retry = FIRST_RETRY_MS;

  constructor(
    private readonly layers: ReadonlyMap<string, Layer>,
    private readonly onResults: (layer: Layer, added: Row[]) => void,
  ) {}

  /** Call it when the layers are other ones. */
  connect() {
    this.source?.close();
    clearTimeout(this.timer);
    const open = [...this.layers].filter(([, layer]) => !layer.hasEnded);
    if (open.length === 0) return;

    const from = JSON.stringify(Object.fromEntries(open.map(([name, layer]) => [name, layer.seq])));
    const source = new EventSource(`events?${new URLSearchParams({ token, from }).toString()}`);
    const on = (kind: string, handle: (data: unknown) => void) =>
      source.addEventListener(kind, ({ data }: MessageEvent<string>) => {
        this.retry = FIRST_RETRY_MS;
        this.connectIn(SILENCE_MS);
        handle(parseReply(data));
      });
    on("alive", () => undefined);
    on("results", (data) => this.receive(data as Results));
    on("problem", (data) => this.complain(data as { query: string; error: Report }));

    // By itself it would come back with the positions that it started from.
    source.addEventListener("error", () => {
      source.close();
      this.connectIn(this.retry);
      this.retry = Math.min(2 * this.retry, LAST_RETRY_MS);
    });
    this.source = source;
    this.connectIn(SILENCE_MS);
  }

  private connectIn(milliseconds: number) {
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.connect(), milliseconds);
  }

  private receive(results: Results) {
    const layer = this.layers.get(results.query);
    if (!layer) return;
    const added = apply(layer, results);
    if (layer.kind === "changes" && layer.size > MAX_ROWS) {
      layer.clear();
      layer.hasEnded = true;
      layer.note = `The answer has more than ${MAX_ROWS.toLocaleString("en")} rows. Narrow the query, and show it again.`;
      this.connect();
    }
    this.onResults(layer, layer.hasEnded ? [] : added);
  }

  private complain({ query, error }: { query: string; error: Report }) {
    const layer = this.layers.get(query);
    if (!layer) return;
    layer.note = `At ${new Date().toLocaleTimeString()}, reading the feed failed: ${error.message}`;
    this.onResults(layer, []);
  }
}
