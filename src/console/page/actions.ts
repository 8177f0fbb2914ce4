// Run, Register and Explain.
import { call, Failure, type Report, reportOf } from "./api";
import { byId, element, quoted } from "./dom";
import { type Draft, editor } from "./editor";
import { ownedNames } from "./following";
import { type Data, parseExact } from "./json";
import { Layer } from "./layer";
import { message, say } from "./messages";
import { paramsFor } from "./params";
import { listedQueries, nextColor, registerWith, showRun } from "./queries";
import { headingOf, isPapersLanguage, quoteName, replaceTokens, withHeading } from "./statement";
import { openTab } from "./tabs";
import { inFull } from "./values";

const DUPLICATE_OBJECT = "42710";

type Action = (request: Request, signal: AbortSignal) => Promise<Report[]>;

interface Request extends Draft {
  params: Data;
  isPapers: boolean;
}

let running: AbortController | undefined;

const run: Action = async ({ statement, params, isPapers }, signal) => {
  const request = {
    statement: isPapers ? withHeading(statement, "RUN", "once") : statement,
    params,
  };
  const { value, notices } = await call(isPapers ? "execute" : "run", request, signal);
  const select = isPapers ? (await call("translate", request, signal)).value : statement;
  const layer = new Layer("Run once", "run", nextColor(), select);
  await layer.loadColumns(params);
  for (const text of value.rows) layer.add(text);
  layer.dropped = value.total - value.rows.length;
  showRun(layer);
  openTab("results");
  return notices;
};

const isTaken = (name: string) => listedQueries().some((query) => query.name === name);

/** The name, with a number at its end that no listed query has there. */
function freeName(name: string) {
  const stem = name.replace(/_\d+$/, "");
  let number = 2;
  while (isTaken(`${stem}_${number}`)) number++;
  return `${stem}_${number}`;
}

/** It replaces a query only when it is told to. */
function register(replace: boolean): Action {
  return async ({ statement, params, isPapers, emit, options, name: given }, signal) => {
    const name = given.trim() || (isTaken("query") ? freeName("query") : "query");
    if (!replace && isTaken(name))
      throw new Failure({ code: DUPLICATE_OBJECT, message: `${quoted(name)} exists` }, 400);

    const common = { params, replace };
    const how = Object.keys(options).length > 0 ? "register_events" : "register";
    const { notices } = await registerWith<{ notices: Report[] }>(name, statement, replace, () =>
      isPapers
        ? call(
            "execute",
            { ...common, statement: withHeading(statement, "REGISTER", name) },
            signal,
          )
        : call(how, { ...common, ...options, statement, name, emit: emit || null }, signal),
    );
    return notices;
  };
}

function registerAs(name: string) {
  const draft = editor.read();
  const start = headingOf(draft.statement)?.nameToken.start;
  const statement = replaceTokens(
    draft.statement,
    (token) => token.start === start,
    quoteName(name),
  );
  editor.write({ ...draft, name, statement });
  void perform(register(false));
}

/** The question goes when the form changes, since its answers act on what the form holds. */
function askToReplace() {
  const name = editor.read().name.trim() || "query";
  const other = freeName(name);
  const hint = ownedNames().includes(name)
    ? undefined
    : "It was registered elsewhere. A replacement has the default master, action, ttl and keep.";
  const question = message(
    "notice",
    { message: `There is a query ${quoted(name)} already.`, hint },
    ["Replace it", () => void perform(register(true))],
    [`Register as ${other}`, () => registerAs(other)],
  );
  say(question);
  byId("draft").addEventListener("input", () => question.remove(), { once: true });
}

const explain: Action = async ({ statement, params, isPapers, name }, signal) => {
  const needsHeading = isPapers && !headingOf(statement);
  const request = {
    statement: needsHeading ? withHeading(statement, "REGISTER", name || "query") : statement,
    params,
  };
  const { value, notices } = await call(isPapers ? "translate" : "explain", request, signal);
  const text =
    typeof value === "string" ? value : value.rows.map(parseExact).map(inFull).join("\n");
  say(element("div", "message", element("pre", "", text)));
  return notices;
};

/**
 * The index in the editor's text. What was sent may have another heading, so it counts from the
 * end; and the database counts characters, where JavaScript counts UTF-16.
 */
function placeOf({ position, query }: Report, statement: string) {
  if (!position || !query) return;
  const rest = Array.from(query)
    .slice(Number(position) - 1)
    .join("");
  return statement.endsWith(rest) ? statement.length - rest.length : undefined;
}

function showFailure(report: Report, statement: string) {
  const index = editor.input.value === statement ? placeOf(report, statement) : undefined;
  if (report.code === DUPLICATE_OBJECT) askToReplace();
  else if (index === undefined) say(message("error", report));
  else {
    const line = statement.slice(0, index).split("\n").length;
    say(message("error", { ...report, message: `Line ${line}: ${report.message}` }));
    editor.blame(index);
  }
}

function setRunning(controller: AbortController | undefined) {
  running = controller;
  for (const id of ["run", "register", "explain"]) byId(id).ariaDisabled = String(!!running);
  byId("cancel").hidden = true;

  // A quick statement should not make the buttons jump.
  setTimeout(() => (byId("cancel").hidden = !running), 500);
}

async function perform(action: Action) {
  if (running) return;
  const written = editor.read();
  const { statement } = written;
  const controller = new AbortController();
  setRunning(controller);
  say();
  try {
    const request = {
      ...written,
      params: paramsFor(statement),
      isPapers: isPapersLanguage(statement),
    };
    const notices = await action(request, controller.signal);
    byId("messages").append(...notices.map((notice) => message("notice", notice)));
  } catch (error) {
    showFailure(reportOf(error), statement);
  }
  setRunning(undefined);
}

export function startActions() {
  byId("run").addEventListener("click", () => void perform(run));
  byId("register").addEventListener("click", () => void perform(register(false)));
  byId("explain").addEventListener("click", () => void perform(explain));
  byId("cancel").addEventListener("click", () => running?.abort());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    void perform(event.shiftKey ? register(false) : run);
  });
}
