// Starts the page, and asks once a second how things stand.
import { startActions } from "./actions";
import { call, Failure, type Replies, type Stream } from "./api";
import { byId, element, find, setText } from "./dom";
import { editor } from "./editor";
import { refreshEngine, setEngineVisible } from "./engine";
import { type Example, papersExamples, streamExamples } from "./examples";
import { addTiles, hasSavedView, loadCountries, setBackdrop, shapesIn, zoomTo } from "./map";
import { message, say, sayError } from "./messages";
import { addMissingParams, startParams } from "./params";
import { refreshOverview, restoreShown } from "./queries";
import { quoteName } from "./statement";
import { startTools } from "./tools";

const POLL_MS = 1000;
const SAMPLED_STREAMS = 5;

function startTabs() {
  const tabs = [byId("results-tab"), byId("engine-tab")];
  const open = (chosen: HTMLElement | undefined) => {
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      byId(tab.getAttribute("aria-controls") ?? "").hidden = tab !== chosen;
    }
    setEngineVisible(chosen === tabs[1]);
  };
  for (const tab of tabs) {
    const other = tabs.find((each) => each !== tab);
    tab.addEventListener("click", () => open(tab));
    tab.addEventListener("keydown", ({ key }) => {
      if (key !== "ArrowLeft" && key !== "ArrowRight") return;
      open(other);
      other?.focus();
    });
  }
  open(tabs[0]);
}

function loadExample({ statement, name, params = {} }: Example) {
  editor.write(statement, name);
  addMissingParams(params);
  say();
}

function startExamples(streams: Stream[]) {
  const menu = find("examples", HTMLSelectElement);
  const forStreams = streams.flatMap(streamExamples);
  const all = [...papersExamples, ...forStreams];
  const group = (label: string, examples: Example[]) =>
    Object.assign(element("optgroup", "", ...examples.map(({ title }) => new Option(title))), {
      label,
    });

  menu.append(new Option("Examples"), group("From the papers", papersExamples));
  if (forStreams.length > 0) menu.append(group("For your streams", forStreams));
  menu.addEventListener("change", () => {
    const example = all[menu.selectedIndex - 1];
    if (example) loadExample(example);
  });
  editor.input.addEventListener("input", () => (menu.selectedIndex = 0));

  const first = streams.some(({ stream }) => stream === "tweets") ? all[0] : forStreams[0];
  if (first && !editor.input.value) loadExample(first);
  if (streams.length === 0) {
    const hint =
      "SELECT tornado.create_stream('your_table') makes one. Any SELECT can be run meanwhile.";
    say(message("notice", { message: "This database has no stream yet.", hint }));
  }
}

/** A few rows of a few streams, of those that the role may read. */
async function sample(streams: Stream[]) {
  const located = streams.filter((each) => each.location_column).slice(0, SAMPLED_STREAMS);
  const replies = await Promise.allSettled(
    located.map(({ stream, location_column: column }) => {
      const statement = `SELECT s.${quoteName(column ?? "")} FROM ${stream} s LIMIT 500`;
      return call("run", { statement }, AbortSignal.timeout(3000));
    }),
  );
  return replies.flatMap((reply) => (reply.status === "fulfilled" ? reply.value.value.rows : []));
}

async function setUp({ streams }: Replies["overview"], about: Replies["about"]) {
  setText(byId("database"), `${about.user} @ ${about.database}`);
  document.title = `${about.database} · Tornado`;
  if (about.tiles) addTiles(about.tiles, about.attribution ?? "");
  const reply = about.backdrop
    ? await call("run", { statement: about.backdrop }).catch(sayError)
    : null;
  const backdrop = reply?.value.rows ?? [];
  setBackdrop(backdrop);
  if (!hasSavedView)
    zoomTo((backdrop.length > 0 ? backdrop : await sample(streams)).flatMap(shapesIn), false);

  startParams();
  startTools();
  startActions();
  restoreShown();
  startExamples(streams);
}

function showConnection(state: string, text: string) {
  byId("connection").dataset.state = state;
  setText(byId("connection"), text);
}

function showTrouble(error: unknown) {
  const status = error instanceof Failure ? error.status : -1;
  if (status === 0) showConnection("connecting", "Reconnecting to the console");
  else if (status === 503) showConnection("connecting", "Reconnecting to the database");
  else if (status === 401) showConnection("failed", "The token has changed: open the new address");
  else showConnection("failed", error instanceof Error ? error.message : String(error));
}

async function poll() {
  for (let isSetUp = false; ; await new Promise((resume) => setTimeout(resume, POLL_MS))) {
    try {
      const overview = await refreshOverview();
      if (!isSetUp) await setUp(overview, (await call("about")).value);
      isSetUp = true;
      showConnection("live", "Live");
      await refreshEngine(overview);
    } catch (error) {
      showTrouble(error);
    }
  }
}

startTabs();
loadCountries().catch(sayError);
void poll();
