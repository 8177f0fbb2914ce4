// Run, Register and Explain.
import { call, type Data, type Report, reportOf } from "./api";
import { button, byId, element } from "./dom";
import { editor } from "./editor";
import { message, say } from "./messages";
import { paramsFor } from "./params";
import { isOwn, showRegistered, showRun } from "./queries";
import { headingOf, isPapersLanguage, withHeading } from "./statement";

const DUPLICATE_OBJECT = "42710";

type Action = (request: Request, signal: AbortSignal) => Promise<Report[]>;

interface Request extends ReturnType<typeof editor.read> {
  params: Data;
  isPapers: boolean;
}

let running: AbortController | undefined;

const run: Action = async ({ statement, params, isPapers }, signal) => {
  const { value, notices } = isPapers
    ? await call("execute", { statement: withHeading(statement, "RUN", "once"), params }, signal)
    : await call("run", { statement, params }, signal);
  showRun(value);
  byId("results-tab").click();
  return notices;
};

/** It replaces only this tab's own query without asking. */
function register(replace: boolean): Action {
  return async ({ statement, params, isPapers, emit, name: given }, signal) => {
    const name = given.trim() || "query";
    const common = { params, replace: replace || isOwn(name) };
    const { value, notices } = isPapers
      ? await call(
          "execute",
          { ...common, statement: withHeading(statement, "REGISTER", name) },
          signal,
        )
      : await call("register", { ...common, statement, name, emit }, signal);
    await showRegistered((value?.rows[0]?.query as string | undefined) ?? name, statement);
    return notices;
  };
}

const explain: Action = async ({ statement, params, isPapers, name }, signal) => {
  const needsHeading = isPapers && !headingOf(statement);
  const request = {
    statement: needsHeading ? withHeading(statement, "REGISTER", name || "query") : statement,
    params,
  };
  const { value, notices } = await call(isPapers ? "translate" : "explain", request, signal);
  const text = typeof value === "string" ? value : value.rows.join("\n");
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
  if (report.code === DUPLICATE_OBJECT) {
    const node = message("error", {
      message: report.message,
      hint: "Choose another name, or replace it.",
    });
    node.append(button("", "Replace it", () => void perform(register(true))));
    say(node);
  } else if (index === undefined) say(message("error", report));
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
