// The calls of api.c.
import type { Geometry } from "geojson";

export type Json = null | boolean | number | string | object;
export type Data = Record<string, Json>;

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

export interface Query {
  name: string;
  query: string;
  params: Data;
  emit: "matches" | "changes";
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

export interface Rows<Row> {
  rows: Row[];
  total: number;
}

export interface Replies {
  about: Record<"database" | "user", string> &
    Record<"tiles" | "attribution" | "backdrop", string | null>;
  overview: { streams: Stream[]; queries: Query[] };
  sources: Source[];
  engine: { evaluators: Evaluator[]; partitions: Partition[]; migrations: Migration[] };
  run: Rows<Data>;
  execute: Rows<Data>;
  translate: string;
  explain: Rows<string>;
  register: null;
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

/** An integer that a JavaScript number would round, such as a 64-bit id, is kept as its digits. */
export function parseJson(text: string): unknown {
  if (!/[^.\d]\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) =>
    typeof value === "number" &&
    !Number.isSafeInteger(value) &&
    /^-?\d+$/.test(context?.source ?? "")
      ? context?.source
      : value,
  );
}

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
  if (response.ok) return parseJson(text) as { value: Replies[Name]; notices: Report[] };
  const isJson = response.headers.get("Content-Type") === "application/json";
  const report = isJson ? (JSON.parse(text) as { error: Report }).error : { message: text };
  throw new Failure(report, response.status);
}
