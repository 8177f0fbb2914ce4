// The values of this tab's parameters.
import { type Data, type Json, parseExact } from "./json";
import { recall, remember } from "./memory";
import { mentions } from "./statement";

export const VIEW = "currentMapView";
export const LOCATION = "myLoc";

/** The value is undefined when the parameter is removed. */
type Listener = (name: string, value: Json | undefined) => void;

const values = new Map(recall("parameters")?.map(([name, text]) => [name, parseExact(text)]));
const spentNames = new Set(recall("spentNames"));
const listeners: Listener[] = [];

export const params: ReadonlyMap<string, Json> = values;
export const onParamChange = (listener: Listener) => listeners.push(listener);

export function setParam(name: string, value: Json | undefined) {
  if (value === undefined) values.delete(name);
  else values.set(name, value);
  remember(
    "parameters",
    [...values].map(([each, its]) => [each, JSON.stringify(its)]),
  );
  spendNames([name]);
  for (const listener of listeners) listener(name, value);
}

export function addMissingParams(given: Data) {
  for (const [name, value] of Object.entries(given)) if (!values.has(name)) setParam(name, value);
}

/** Keeps freshName() from giving these. */
export function spendNames(names: string[]) {
  const before = spentNames.size;
  for (const name of names) spentNames.add(name);
  if (spentNames.size > before) remember("spentNames", [...spentNames]);
}

/** A name that no parameter of this tab, or of a listed query, has or has had. */
export function freshName(stem: string) {
  let number = 1;
  while (spentNames.has(`${stem}${number}`)) number++;
  return `${stem}${number}`;
}

export const paramsFor = (statement: string): Data =>
  Object.fromEntries([...values].filter(([name]) => mentions(statement, name)));
