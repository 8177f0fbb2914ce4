// JSON, with every digit that the database wrote.
import { isGeometry } from "./shapes";

export type Json = null | boolean | number | string | object;
export type Data = Record<string, Json>;

/** A value that has not been parsed: see VERBATIM in api.h. */
export type JsonText = string;

/** A number as it was written. JSON.stringify writes it so again. */
interface Digits {
  rawJSON: string;
}

// A browser without these rounds numbers to a double.
const { rawJSON, isRawJSON } = JSON as {
  rawJSON?: (text: string) => Digits;
  isRawJSON?: (value: unknown) => boolean;
};

export const isDigits = (value: unknown): value is Digits => isRawJSON?.(value) ?? false;

/** What stands between two tabs stays a JsonText. The parser sees only a mark in its place. */
export function parseReply(text: string): unknown {
  const pieces = text.split("\t");
  const restore = (value: unknown): unknown => {
    if (typeof value === "string")
      return value.startsWith("\0") ? pieces[Number(value.slice(1))] : value;
    if (Array.isArray(value)) return value.map(restore);
    if (!(value instanceof Object)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, restore(part)]));
  };

  // No text of PostgreSQL's has the character 0.
  return restore(
    JSON.parse(pieces.map((piece, at) => (at % 2 ? `"\\u0000${at}"` : piece)).join("")),
  );
}

/** The quick way, which rounds. */
export const parseData = (text: JsonText) => JSON.parse(text) as Data;

/** A number that JavaScript would write otherwise becomes Digits, except as a coordinate. */
export const parseExact = (text: JsonText) =>
  JSON.parse(text, (_key, value: unknown, context?: { source?: string }): unknown => {
    if (isGeometry(value)) return JSON.parse(JSON.stringify(value));
    const source = typeof value === "number" ? context?.source : undefined;
    return source && rawJSON && source !== JSON.stringify(value) ? rawJSON(source) : value;
  }) as Json;
