// The continuous queries: their list, which of them are shown, and which follow the parameters.
//
// Only those that this tab registered follow. Looking at another's query must not change it.
import { call, type Data, Failure, type Json, type Query, type Rows } from "./api";
import { button, byId, element, keyedList, setText, short, type View } from "./dom";
import { editor } from "./editor";
import { Feed } from "./feed";
import { freeColor, Layer } from "./layer";
import { pulse, showMarkers } from "./markers";
import { recall, remember } from "./memory";
import { say, sayError } from "./messages";
import { addMissingParams, onParamChange } from "./params";
import { listResults, refreshResults } from "./results";

const RETRY_MS = 1000;

const layers = new Map<string, Layer>();
/** With their statements as they were written. */
const own = new Map(recall("own"));
const unsent = new Map<string, Data>();
let queries: Query[] = [];
let lastRun: Layer | undefined;
let asked = 0;
let answered = 0;
let selected: string | undefined;

const feed = new Feed(layers, (layer, added) => {
  paint();
  pulse(layer, added);
  if (layer.title === selected) refreshResults();
});

const paint = () => showMarkers([...layers.values(), ...(lastRun ? [lastRun] : [])]);

export const isOwn = (name: string) => own.has(name);

function select(name: string | undefined) {
  selected = name;
  if (name !== undefined) lastRun = undefined;
  listResults(name === undefined ? lastRun : layers.get(name), name !== undefined);
  remember("shown", [...layers.keys()]);
  remember("own", [...own]);
  showList(queries);
  paint();
}

function show(query: Query, seq: number | null = null) {
  const color = layers.get(query.name)?.color ?? freeColor(layers.values());
  const layer = new Layer(query.name, color, query.emit === "matches");
  layer.seq = seq;
  layers.set(query.name, layer);
  feed.connect();
  select(query.name);
}

function hide(name: string) {
  layers.delete(name);
  feed.connect();
  select(selected === name ? [...layers.keys()].at(-1) : selected);
}

function forget(name: string) {
  queries = queries.filter((query) => query.name !== name);
  if (own.delete(name) || layers.has(name)) hide(name);
}

async function unregister(name: string) {
  if (
    !own.has(name) &&
    !confirm(`Unregister "${name}"? Its other readers will get no more results.`)
  )
    return;
  await call("unregister", { name });
  answered = ++asked;
  forget(name);
  showList(queries);
}

function queryView(query: Query): View<Query> {
  const { name } = query;
  const shown = element("input");
  const state = element("span", "tag");
  const results = element("span", "muted");
  const open = () => (layers.has(name) ? select(name) : show(query));
  const edit = () => {
    editor.write(own.get(name) ?? query.query, name, query.emit);
    addMissingParams(query.params);
    editor.input.focus();
    say();
  };
  const node = element("li", "", shown, button("name grow", name, open), results, state);

  node.append(
    button("quiet", "Edit", edit, `Edit ${name}`),
    button("quiet remove", "×", () => void unregister(name).catch(sayError), `Unregister ${name}`),
  );
  shown.type = "checkbox";
  shown.title = shown.ariaLabel = `Show ${name}`;
  shown.addEventListener("change", () => (shown.checked ? show(query) : hide(name)));
  const update = (fresh: Query) => {
    query = fresh;
    node.ariaCurrent = String(name === selected);
    shown.checked = layers.has(name);
    shown.style.accentColor = layers.get(name)?.color ?? "";
    setText(results, short(query.results));
    results.title = "Results so far";
    setText(state, query.state === "running" ? query.emit : query.state);
    state.title = query.last_error ?? `Strategy: ${query.strategy}`;
    state.classList.toggle("bad", query.state === "failed" || query.errors > 0);
  };
  return { node, update };
}

const showList = keyedList(byId("queries"), (query: Query) => query.name, queryView);

/** An answer that is overtaken by a later one is left aside. */
export async function refreshOverview() {
  const turn = ++asked;
  const shown = [...new Set([...own.keys(), ...(recall("shown") ?? []), ...layers.keys()])];
  const { value } = await call("overview", { shown });
  if (turn < answered) return value;
  answered = turn;
  queries = value.queries;
  showList(queries);
  for (const name of shown) if (!queries.some((query) => query.name === name)) forget(name);
  return value;
}

export function restoreShown() {
  const names = recall("shown") ?? [];
  for (const query of queries) if (names.includes(query.name)) show(query);
}

export function showRun({ rows, total }: Rows<Data>) {
  lastRun = new Layer("Run once", freeColor(layers.values()));
  for (const data of rows) lastRun.add(data);
  lastRun.dropped = total - rows.length;
  select(undefined);
}

/** A replaced query keeps its feed, but its earlier matches are not those of the new text. */
export async function showRegistered(name: string, statement: string) {
  own.set(name, statement);
  answered = ++asked;
  await refreshOverview();
  const query = queries.find((each) => each.name === name);
  if (query) show(query, query.emit === "matches" ? layers.get(name)?.seq : null);
}

/** One call at a time for each query, with all that changed meanwhile, until it gets through. */
async function sendParams(name: string) {
  for (let params; (params = unsent.get(name)) && Object.keys(params).length > 0;) {
    unsent.set(name, {});
    try {
      await call("set_params", { name, params });
    } catch (error) {
      if (error instanceof Failure && error.status === 400) sayError(error);
      else {
        unsent.set(name, { ...params, ...unsent.get(name) });
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
      }
    }
  }
  unsent.delete(name);
}

onParamChange((parameter: string, value: Json) => {
  for (const { name, params, state } of queries) {
    if (!own.has(name) || state !== "running" || !Object.hasOwn(params, parameter)) continue;
    const isSending = unsent.has(name);
    unsent.set(name, { ...unsent.get(name), [parameter]: value });
    if (!isSending) void sendParams(name);
  }
});
