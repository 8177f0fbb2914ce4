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

/** What stands between two tabs stays a JsonText. */
export function parseReply(text: string): unknown {
  const pieces = text.split("\t").map((piece, at) => (at % 2 ? JSON.stringify(piece) : piece));
  return JSON.parse(pieces.join(""));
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
