// The continuous queries: their list, and which of them are shown.
import { call, type Query } from "./api";
import {
  button,
  byId,
  count,
  element,
  keyedList,
  listOf,
  quoted,
  removeButton,
  setText,
  short,
  showText,
  type View,
} from "./dom";
import { type Draft, editor } from "./editor";
import { Feed } from "./feed";
import {
  catchUp,
  definitionOf,
  follows,
  isSame,
  onFollowingChange,
  own,
  ownedNames,
  reviewOwnership,
  valuesOf,
  writtenText,
} from "./following";
import { noteReplacement, type Reader, startOf } from "./history";
import { parseData } from "./json";
import { freeColor, Layer } from "./layer";
import { Log } from "./log";
import { pulse, showMarkers } from "./markers";
import { recall, remember } from "./memory";
import { ask, message, type Offer, say, sayError } from "./messages";
import { addMissingParams, params, setParam, spendNames, VIEW } from "./params";
import { listResults, refreshResults } from "./results";

const layers = new Map<string, Layer>();
const logs = new Map<string, Log>();
/** What each shown query was when its layer was made. */
const definitions = new Map<string, string>();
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
const parametersOf = (query: Query) => Object.keys(parseData(query.params));

export const listedQueries = () => queries;
export const nextColor = () => freeColor(layers.values());
export const usersOf = (parameter: string) => users.get(parameter) ?? [];

function select(name: string | undefined) {
  selected = name;
  if (name !== undefined) lastRun = undefined;
  if (name === undefined) listResults(lastRun);
  else listResults(layers.get(name), logs.get(name));
  remember("shown", [...layers.keys()]);
  remember("selected", name ?? null);
  showList();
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

function open(query: Query) {
  if (!layers.has(query.name)) show(query);
  select(query.name);
}

function hide(name: string) {
  for (const each of [layers, logs, definitions]) each.delete(name);
  feed.connect();
  select(selected === name ? [...layers.keys()].at(-1) : selected);
}

/** Puts a draft in the editor, and offers to bring back what the user had written there. */
export function load(draft: Draft, ...notices: HTMLElement[]) {
  const former = editor.write(draft);
  const back: Offer = ["Bring it back", () => former && load(former)];
  const isKnown = queries.some((query) => writtenText(query) === former?.statement);
  say(
    ...notices,
    ...(former && !isKnown
      ? [message("plain", { message: "This replaced your text." }, back)]
      : []),
  );
}

/** A parameter of the query may have the name of another value in this tab. */
function edit(query: Query) {
  const values = valuesOf(query);
  addMissingParams(values);
  const differing = Object.keys(values).filter(
    (name) => name !== VIEW && !follows(query, name) && !isSame(params.get(name), values[name]),
  );
  const report = {
    message: `This tab has another value than ${quoted(query.name)} for ${listOf(differing.map((name) => `@${name}`))}.`,
    hint: "Run and Register use this tab’s.",
  };
  const take = () => {
    for (const name of differing) setParam(name, values[name]);
    say();
  };
  const { name, emit, options } = query;
  const notices =
    differing.length > 0 ? [message("notice", report, ["Take the query’s", take])] : [];
  load({ statement: writtenText(query), name, emit, options }, ...notices);
  editor.input.focus();
}

async function unregister(query: Query) {
  const { name } = query;
  const consequence = "It ends for all of its readers, and its results are no longer shown here.";
  if (!(await ask(`Unregister ${quoted(name)}?`, consequence, "Unregister"))) return;
  const written = { ...query, query: writtenText(query) };
  await call("unregister", { name });
  await refreshOverview();
  const back: Offer = ["Back to the editor", () => edit(written)];
  say(message("plain", { message: `${quoted(name)} is unregistered.` }, back));
}

function troubleOf({ state, errors, last_error: error }: Query) {
  if (state === "failed") return `Failed: ${error ?? "the server’s log has the reason"}`;
  return errors > 0 ? `${count(errors, "row")} skipped. The last: ${error ?? ""}` : undefined;
}

function queryView(query: Query): View<Query> {
  const { name } = query;
  const shown = element("input");
  const state = element("span", "tag");
  const results = element("span", "muted");
  const trouble = element("p", "message error remark");
  const node = element(
    "li",
    "",
    element("label", "", shown),
    button("name grow", name, () => open(query)),
    results,
    state,
    button("quiet", "Edit", () => edit(query), `Edit ${name}`),
    removeButton(`Unregister ${name}`, () => void unregister(query).catch(sayError)),
    trouble,
  );

  shown.type = "checkbox";
  shown.title = shown.ariaLabel = `Show ${name}`;
  shown.addEventListener("change", () => (shown.checked ? open(query) : hide(name)));
  const update = (fresh: Query) => {
    query = fresh;
    node.ariaCurrent = String(name === selected);
    shown.checked = layers.has(name);
    shown.style.accentColor = layers.get(name)?.color ?? "";
    setText(results, short(query.results));
    results.title = "Results so far";
    setText(state, query.state === "running" ? query.emit : query.state);
    state.title = `Strategy: ${query.strategy}`;
    state.classList.toggle("bad", query.state === "failed");
    showText(trouble, troubleOf(query));
  };
  return { node, update };
}

const showQueries = keyedList(byId("queries"), (query: Query) => query.name, queryView);

/** The selected query says so if it does not follow this tab. */
function showList() {
  const query = named(selected);
  const isWaiting = query?.state !== "running" || query.name === registering;
  const fixed = isWaiting ? [] : parametersOf(query).filter((name) => !follows(query, name));
  showQueries(queries);
  byId("unfollowed").hidden = fixed.length === 0;
  setText(
    byId("unfollowed-text"),
    `This query keeps its own ${listOf(fixed.map((name) => `@${name}`))}, whatever is done in this tab.`,
  );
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

onFollowingChange(showList);
byId("follow").addEventListener("click", () => {
  const query = named(selected);
  if (query) own(query);
  say();
});
