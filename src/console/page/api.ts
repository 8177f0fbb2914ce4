// The calls of api.c.
import type { Geometry } from "geojson";
import { type Data, type JsonText, parseReply } from "./json";

/** An error or a notice. The position counts characters of the query, from 1. */
export interface Report {
  message: string;
  code?: string | null;
  detail?: string | null;
  hint?: string | null;
  position?: string | null;
  query?: string | null;
}

export interface Stream {
  stream: string;
  location_column: string | null;
  time_column: string | null;
  object_column: string | null;
  backlog: number | null;
}

/** The arguments of register_query that make events of results. */
export interface EventOptions {
  key?: string[];
  add_after?: string;
  remove_after?: string;
  cooldown?: string;
  every?: string;
}

export interface Query {
  name: string;
  query: string;
  params: JsonText;
  emit: "matches" | "changes";
  options: EventOptions;
  feed: number;
  shape: string;
  strategy: string;
  state: string;
  results: number;
  errors: number;
  last_error: string | null;
}

export interface Source {
  name: string;
  wrapper: string;
  state: string;
  switched_on: boolean;
  holders: number;
  rows: number | null;
  last_error: string | null;
}

export interface Evaluator {
  slot: number;
  pid: number;
  role: string;
  rows: number;
  busy: number;
  memory_bytes: number;
  work: number;
}

export interface Partition {
  id: number;
  slot: number;
  bounds: Geometry;
  points: number;
  queries: number;
  cost: number;
}

export interface Migration {
  at: string;
  kind: string;
  from_slot: number;
  to_slot: number;
  bounds: Geometry;
  moved: number;
  milliseconds: number;
}

export interface Rows {
  rows: JsonText[];
  total: number;
}

export interface FeedEntry {
  event: { seq: number; at: string; op: string } & Partial<
    Record<"event_time" | "since" | "cause", string | null>
  >;
  data: JsonText;
}

/** Which parts of the interface the database's version of the extension has. */
export type Features = Record<"events" | "keys" | "shapes" | "consumers" | "sinks", boolean>;

export interface Replies {
  about: Record<"database" | "user", string> &
    Record<"tiles" | "attribution" | "backdrop", string | null>;
  overview: { streams: Stream[]; queries: Query[]; features: Features };
  sources: Source[];
  engine: { evaluators: Evaluator[]; partitions: Partition[]; migrations: Migration[] };
  run: Rows;
  execute: Rows;
  translate: string;
  explain: Rows;
  shapes: Data[];
  consumers: Data[];
  sinks: Data[];
  register: null;
  register_events: null;
  results: FeedEntry[];
  events: FeedEntry[];
  sync: null;
  set_params: null;
  unregister: null;
  activate: null;
  deactivate: null;
  rebalance: boolean;
}

export class Failure extends Error {
  /** The status is HTTP's, or 0 if the console did not answer. */
  constructor(
    readonly report: Report,
    readonly status: number,
  ) {
    super(report.message);
  }
}

export const reportOf = (error: unknown): Report =>
  error instanceof Failure ? error.report : { message: String(error) };

export const token = new URLSearchParams(location.search).get("token") ?? "";

export async function call<Name extends keyof Replies>(
  name: Name,
  request: object = {},
  signal?: AbortSignal,
) {
  let response: Response;
  let text: string;
  try {
    response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}` },
      body: JSON.stringify(request),
      signal,
    });
    text = await response.text();
  } catch {
    throw new Failure(
      { message: signal?.aborted ? "Cancelled." : "The console does not answer." },
      0,
    );
  }
  if (response.ok) return parseReply(text) as { value: Replies[Name]; notices: Report[] };
  const isJson = response.headers.get("Content-Type") === "application/json";
  const report = isJson ? (JSON.parse(text) as { error: Report }).error : { message: text };
  throw new Failure(report, response.status);
}
