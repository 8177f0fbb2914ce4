// The continuous queries as the database last listed them, and the layers of those that are shown.
import { call, type Query } from "./api";
import { Feed } from "./feed";
import { catchUp, definitionOf, own, ownedNames, reviewOwnership, valuesOf } from "./following";
import { noteReplacement, type Reader, startOf } from "./history";
import { parseData } from "./json";
import { freeColor, Layer } from "./layer";
import { Log } from "./log";
import { pulse, showMarkers } from "./markers";
import { recall, remember } from "./memory";
import { spendNames } from "./params";
import { listResults, refreshResults } from "./results";

const layers = new Map<string, Layer>();
const logs = new Map<string, Log>();
/** What each shown query was when its layer was made. */
const definitions = new Map<string, string>();
const listeners: (() => void)[] = [];
let queries: Query[] = [];
let users = new Map<string, Query[]>();
let reader: Reader = "results";
let lastRun: Layer | undefined;
let answeredAt = 0;
let selected: string | undefined;
/** The query that this tab is registering, which the list may show before that is done. */
let registering: string | undefined;

const feed = new Feed(layers, (layer, added) => {
  paint();
  pulse(layer, added);
  if (layer.title === selected) refreshResults();
});

const paint = () => showMarkers([...layers.values(), ...(lastRun ? [lastRun] : [])]);
const named = (name: string | undefined) => queries.find((query) => query.name === name);
export const parametersOf = (query: Query) => Object.keys(parseData(query.params));

export const listedQueries = () => queries;
export const selectedQuery = () => named(selected);
export const isRegistering = (query: Query) => query.name === registering;
export const layerOf = (query: Query) => layers.get(query.name);
export const onSelect = (listener: () => void) => listeners.push(listener);
export const nextColor = () => freeColor(layers.values());
export const usersOf = (parameter: string) => users.get(parameter) ?? [];

function select(name: string | undefined) {
  selected = name;
  if (name !== undefined) lastRun = undefined;
  if (name === undefined) listResults(lastRun);
  else listResults(layers.get(name), logs.get(name));
  remember("shown", [...layers.keys()]);
  remember("selected", name ?? null);
  for (const listener of listeners) listener();
  paint();
}

function show(query: Query) {
  const { name, emit, options } = query;
  const color = layers.get(name)?.color ?? nextColor();
  const layer = new Layer(name, emit, color, query.query, options.key);
  layer.colorBy = new Map(recall("colorBy")).get(name);
  if (emit === "matches" && startOf(query) > 0) layer.seq = startOf(query);
  layers.set(name, layer);
  logs.set(name, new Log(query, layer, reader));
  definitions.set(name, definitionOf(query));
  feed.connect();
  void layer.loadColumns(valuesOf(query)).then(refreshResults);
}

export function open(query: Query) {
  if (!layers.has(query.name)) show(query);
  select(query.name);
}

export function hide(name: string) {
  for (const each of [layers, logs, definitions]) each.delete(name);
  feed.connect();
  select(selected === name ? [...layers.keys()].at(-1) : selected);
}

/** Gives a replaced query a new layer, since the rows that it has are those of the former text. */
async function renew(query: Query) {
  definitions.set(query.name, definitionOf(query));
  await noteReplacement(query, layers.get(query.name)?.seq ?? 0);
  if (definitions.get(query.name) !== definitionOf(query)) return;
  show(query);
  select(selected);
}

/** An answer that is overtaken by a later one is left aside. */
export async function refreshOverview() {
  const askedAt = performance.now();
  const wanted = [
    ...ownedNames(),
    ...(recall("shown") ?? []),
    ...(registering ? [registering] : []),
  ];
  const { value } = await call("overview", { shown: wanted });
  if (askedAt < answeredAt) return value;
  answeredAt = askedAt;
  queries = value.queries;
  reader = value.features.events ? "events" : "results";
  users = new Map();
  for (const query of queries)
    for (const name of parametersOf(query)) users.set(name, [...usersOf(name), query]);
  spendNames([...users.keys()]);
  for (const [name, definition] of definitions) {
    const query = named(name);
    if (!query) hide(name);
    else if (name !== registering && definitionOf(query) !== definition) void renew(query);
  }
  reviewOwnership(queries, askedAt);
  return value;
}

export function restoreQueries() {
  const names = recall("shown") ?? [];
  for (const query of queries) catchUp(query);
  for (const query of names.map(named)) if (query) show(query);
  select(named(recall("selected") ?? undefined)?.name ?? [...layers.keys()].at(-1));
}

export function showRun(layer: Layer) {
  lastRun = layer;
  select(undefined);
}

/** Makes the call that registers a query, and then shows that query as this tab's own. */
export async function registerWith<Reply>(
  name: string,
  statement: string,
  isReplacing: boolean,
  register: () => Promise<Reply>,
) {
  registering = name;
  try {
    const former = named(name);
    const reply = await register();
    await refreshOverview();
    const query = named(name);
    if (!query) return reply;
    own(query, statement);
    if (isReplacing && (!former || definitionOf(former) !== definitionOf(query)))
      await noteReplacement(query, layers.get(name)?.seq ?? 0);
    show(query);
    select(name);
    return reply;
  } finally {
    registering = undefined;
  }
}
