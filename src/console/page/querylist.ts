// The list of continuous queries, and its buttons.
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
import { follows, isSame, onFollowingChange, own, valuesOf, writtenText } from "./following";
import { ask, message, type Offer, say, sayError } from "./messages";
import { addMissingParams, params, setParam, VIEW } from "./params";
import {
  hide,
  isRegistering,
  layerOf,
  listedQueries,
  onSelect,
  open,
  parametersOf,
  refreshOverview,
  selectedQuery,
} from "./queries";

/** Puts a draft in the editor, and offers to bring back what the user had written there. */
export function load(draft: Draft, ...notices: HTMLElement[]) {
  const former = editor.write(draft);
  const back: Offer = ["Bring it back", () => former && load(former)];
  const isKnown = listedQueries().some((query) => writtenText(query) === former?.statement);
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
    node.ariaCurrent = String(name === selectedQuery()?.name);
    shown.checked = layerOf(query) !== undefined;
    shown.style.accentColor = layerOf(query)?.color ?? "";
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
  const query = selectedQuery();
  const isWaiting = query?.state !== "running" || isRegistering(query);
  const fixed = isWaiting ? [] : parametersOf(query).filter((name) => !follows(query, name));
  showQueries(listedQueries());
  byId("unfollowed").hidden = fixed.length === 0;
  setText(
    byId("unfollowed-text"),
    `This query keeps its own ${listOf(fixed.map((name) => `@${name}`))}, whatever is done in this tab.`,
  );
}

onSelect(showList);
onFollowingChange(showList);
byId("follow").addEventListener("click", () => {
  const query = selectedQuery();
  if (query) own(query);
  say();
});
