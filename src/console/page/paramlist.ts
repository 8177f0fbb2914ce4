// The list of parameters: their values, the queries that use them, and the values that were refused.
import type { Geometry } from "geojson";
import {
  button,
  byId,
  element,
  find,
  keyedList,
  listOf,
  quoted,
  removeButton,
  setText,
  showText,
  type View,
} from "./dom";
import { figureOf, isDrawable } from "./figures";
import { follows, onFollowingChange, type Refusal, refusalsOf, valuesOf } from "./following";
import { type Json, parseExact } from "./json";
import { ask } from "./messages";
import { LOCATION, params, setParam, VIEW } from "./params";
import { listedQueries, usersOf } from "./queries";
import { chooseTool } from "./tools";
import { inBrief } from "./values";

function describe(name: string, value: Geometry) {
  if (name === VIEW) return "what the map shows";
  const figure = figureOf(value);
  if (figure.kind === "circle")
    return `circle of ${Math.round(figure.radius).toLocaleString("en")} m`;
  return figure.kind === "box" ? "box" : inBrief(value);
}

/** What is no JSON is a string. */
function readValue(text: string) {
  try {
    return parseExact(text);
  } catch {
    return text;
  }
}

const writeValue = (value: Json) =>
  typeof value === "string" && readValue(value) === value ? value : JSON.stringify(value);

function describeUsers(name: string) {
  const named = (isFollowing: boolean) =>
    usersOf(name)
      .filter((query) => follows(query, name) === isFollowing)
      .map((query) => query.name);
  const sentence = (start: string, names: string[]) =>
    names.length > 0 ? [`${start} ${listOf(names)}.`] : [];
  return [
    ...sentence("Followed by", named(true)),
    ...sentence("Not followed by", named(false)),
  ].join(" ");
}

function describeRefusal({ query: name, parameter, value, reason }: Refusal) {
  const query = listedQueries().find((each) => each.name === name);
  const kept = inBrief((query && valuesOf(query)[parameter]) ?? null);
  return `${quoted(name)} refused ${inBrief(value)} for @${parameter}, and keeps ${kept}: ${reason}`;
}

async function remove(name: string) {
  const users = listOf(usersOf(name).map((query) => quoted(query.name)));
  const consequence = `It is used by ${users}. A query goes on with the value that it has, and no longer follows this tab.`;
  if (!users || (await ask(`Remove @${name}?`, consequence, "Remove"))) setParam(name, undefined);
}

function paramView([name, first]: [string, Json]): View<[string, Json]> {
  const summary = element("span", "muted grow");
  const input = element("input", "grow");
  const users = element("p", "muted remark");
  const refusal = element("p", "message error remark");
  const node = element("li", "", element("code", "parameter grow", `@${name}`));

  node.append(isDrawable(first) ? summary : input);
  if (name !== VIEW && isDrawable(first) && first.type === "Polygon") {
    const redraw = () => chooseTool(figureOf(params.get(name) as Geometry).kind, name);
    node.append(button("quiet", "Redraw", redraw, `Redraw ${name}`));
  }
  if (name !== VIEW && name !== LOCATION)
    node.append(removeButton(`Remove ${name}`, () => void remove(name)));
  node.append(users, refusal);
  refusal.role = "alert";
  input.ariaLabel = `Value of ${name}`;
  input.addEventListener("change", () => setParam(name, readValue(input.value)));

  const update = ([, value]: [string, Json]) => {
    if (isDrawable(value)) setText(summary, describe(name, value));
    else if (document.activeElement !== input) input.value = writeValue(value);
    showText(users, describeUsers(name));
    showText(refusal, refusalsOf(name).map(describeRefusal).join("\n"));
    input.ariaInvalid = String(!refusal.hidden);
  };
  return { node, update };
}

const showList = keyedList(
  byId("params"),
  ([name, value]) => `${name} ${isDrawable(value) ? value.type : ""}`,
  paramView,
);

async function add(form: HTMLFormElement) {
  const name = find("param-name", HTMLInputElement).value.replace("@", "");
  const value = readValue(find("param-value", HTMLInputElement).value);
  const consequence = `There is a parameter of that name, whose value would be lost. ${describeUsers(name)}`;
  if (params.has(name) && !(await ask(`Replace @${name}?`, consequence, "Replace"))) return;
  setParam(name, value);
  form.reset();
}

export function startParamList() {
  const form = find("new-param", HTMLFormElement);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void add(form);
  });
  onFollowingChange(() => showList([...params]));
}
