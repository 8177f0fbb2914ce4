// Which queries follow this tab's parameters, and the calls of set_params that keep them up.
//
// Only those that this tab registered follow, or that it was told to take over, and only until
// someone else changes them. Looking at another's query must not change it.
import { call, Failure, type Query } from "./api";
import { sleep } from "./dom";
import { type Data, type Json, type JsonText, parseExact } from "./json";
import { recall, remember } from "./memory";
import { addMissingParams, onParamChange, params } from "./params";

const RETRY_MS = 1000;

export interface Ownership {
  /** As it was written, which may be in the papers' language. */
  statement: string;
  definition: string;
  /** The parameters that it follows. */
  parameters: string[];
  /** The values that this tab left it with; missing until they are read back. */
  values?: JsonText;
}

export interface Refusal {
  query: string;
  parameter: string;
  value: Json;
  reason: string;
}

const owned = new Map(recall("owned"));
/** For each query that a call is under way for, the parameters that are still to be sent. */
const unsent = new Map<string, Set<string>>();
const lastSent = new Map<string, number>();
const listeners: (() => void)[] = [];
let refusals: Refusal[] = [];

/** Differs once the query is replaced, or another has its name. */
export const definitionOf = ({ feed, query, emit, options }: Query) =>
  JSON.stringify([feed, query, emit, options]);
export const valuesOf = (query: Query) => parseExact(query.params) as Data;

export const ownedNames = () => [...owned.keys()];
export const writtenText = (query: Query) => owned.get(query.name)?.statement ?? query.query;
export const follows = (query: Query, parameter: string) =>
  query.state === "running" && (owned.get(query.name)?.parameters.includes(parameter) ?? false);
export const refusalsOf = (parameter: string) =>
  refusals.filter((refusal) => refusal.parameter === parameter);
export const onFollowingChange = (listener: () => void) => listeners.push(listener);

function store() {
  refusals = refusals.filter(({ query, parameter }) =>
    owned.get(query)?.parameters.includes(parameter),
  );
  remember("owned", [...owned]);
  for (const listener of listeners) listener();
}

/** Gives the reason if the database refuses the value, and tries until it has an answer. */
async function setValue(name: string, parameter: string) {
  for (let value; (value = params.get(parameter)) !== undefined; await sleep(RETRY_MS)) {
    try {
      await call("set_params", { name, params: { [parameter]: value } });
      return;
    } catch (error) {
      if (error instanceof Failure && error.status === 400) return { value, reason: error.message };
    }
  }
}

/** One call at a time for each query, and one parameter in each, so that a refusal costs no other. */
async function send(query: string, changed: string[]) {
  const waiting = unsent.get(query) ?? new Set();
  for (const parameter of changed) waiting.add(parameter);
  if (unsent.has(query)) return;

  unsent.set(query, waiting);
  for (const parameter of waiting) {
    waiting.delete(parameter);
    const ownership = owned.get(query);
    if (!ownership) break;
    delete ownership.values;
    remember("owned", [...owned]);
    const refusal = await setValue(query, parameter);
    refusals = refusals.filter((each) => each.query !== query || each.parameter !== parameter);
    if (refusal) refusals.push({ query, parameter, ...refusal });
    store();
  }
  unsent.delete(query);
  lastSent.set(query, performance.now());
}

/** Sends the values that the query does not have, as after a reload. */
export function catchUp(query: Query) {
  const stale = Object.entries(valuesOf(query))
    .filter(([name, value]) => follows(query, name) && !isSame(params.get(name), value))
    .map(([name]) => name);
  if (stale.length > 0) void send(query.name, stale);
}

/** Whatever the order of objects' members. */
export function isSame(a: unknown, b: unknown): boolean {
  if (!(a instanceof Object && b instanceof Object)) return JSON.stringify(a) === JSON.stringify(b);
  const [left, right] = [Object.entries(a), new Map(Object.entries(b))];
  return left.length === right.size && left.every(([key, value]) => isSame(value, right.get(key)));
}

export function own(query: Query, statement = writtenText(query)) {
  const values = valuesOf(query);
  addMissingParams(values);
  refusals = refusals.filter((refusal) => refusal.query !== query.name);
  owned.set(query.name, {
    statement,
    definition: definitionOf(query),
    parameters: Object.keys(values),
    values: query.params,
  });
  store();
  catchUp(query);
}

/** Lets go of the queries that are gone, or that someone else had changed by the time askedAt. */
export function reviewOwnership(queries: Query[], askedAt: number) {
  for (const [name, ownership] of owned) {
    const query = queries.find((each) => each.name === name);
    const isSettled = !unsent.has(name) && (lastSent.get(name) ?? 0) < askedAt;
    if (isSettled) ownership.values ??= query?.params;
    const hasOtherValues = isSettled && ownership.values !== query?.params;
    if (!query || definitionOf(query) !== ownership.definition || hasOtherValues)
      owned.delete(name);
    else if (query.state !== "running") ownership.parameters = [];
  }
  store();
}

onParamChange((parameter, value) => {
  for (const [query, ownership] of owned) {
    if (!ownership.parameters.includes(parameter)) continue;
    if (value !== undefined) void send(query, [parameter]);
    else ownership.parameters = ownership.parameters.filter((each) => each !== parameter);
  }
  store();
});
