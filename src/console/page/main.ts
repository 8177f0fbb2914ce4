// Starts the page, and asks once a second how things stand.
import { latLngBounds } from "leaflet";
import { startActions } from "./actions";
import { call, Failure, type Features, type Replies, type Stream } from "./api";
import { byId, element, find, setText, sleep } from "./dom";
import { editor } from "./editor";
import { refreshEngine } from "./engine";
import { cityExamples, type Example, papersExamples, streamExamples, ZONE } from "./examples";
import { box } from "./figures";
import { startHandles } from "./handles";
import { parseData } from "./json";
import { addTiles, hasSavedView, loadCountries, map, setBackdrop, shapesIn, zoomTo } from "./map";
import { message, say, sayError } from "./messages";
import { startParamList } from "./paramlist";
import { addMissingParams, freshName, setParam } from "./params";
import { refreshOverview, restoreQueries } from "./queries";
import { load } from "./querylist";
import { mentions, quoteName, replaceTokens } from "./statement";
import { startTabs } from "./tabs";
import { startTools, zoneNames } from "./tools";

const POLL_MS = 1000;
const SAMPLED_STREAMS = 5;
/** As make console gives it. Only then are there the tables for the simulated city's examples. */
const CITY_BACKDROP = "TABLE city.backdrop";

/** The zone that was drawn last, or else a new box in the middle of the map. */
function someZone() {
  const name = zoneNames().at(-1) ?? freshName("box");
  if (zoneNames().length === 0) {
    const [middle, half] = [map.getSize().divideBy(2), [70, 50] as const];
    const corners = [middle.subtract([...half]), middle.add([...half])];
    setParam(name, box(latLngBounds(corners.map((corner) => map.containerPointToLatLng(corner)))));
  }
  return name;
}

function loadExample({ statement, name, params = {}, emit = "changes", options = {} }: Example) {
  const zone = mentions(statement, ZONE) ? someZone() : ZONE;
  const written = replaceTokens(statement, ({ text }) => text === `@${ZONE}`, `@${zone}`);
  addMissingParams(params);
  load({ statement: written, name, emit, options });
}

function startExamples(streams: Stream[], features: Features, isCity: boolean) {
  const menu = find("examples", HTMLSelectElement);
  const usable = (examples: Example[]) =>
    examples.filter(({ options }) => !options || features.keys);
  const forStreams = usable(streams.flatMap(streamExamples));
  const groups = Object.entries({
    "From the papers": papersExamples,
    "For the simulated city": isCity ? usable(cityExamples) : [],
    "For your streams": forStreams,
  }).filter(([, examples]) => examples.length > 0);
  const all = groups.flatMap(([, examples]) => examples);

  menu.append(new Option("Examples"));
  for (const [label, examples] of groups) {
    const options = examples.map(({ title }) => new Option(title));
    menu.append(Object.assign(element("optgroup", "", ...options), { label }));
  }
  menu.addEventListener("change", () => {
    const index = menu.selectedIndex;
    const example = all[index - 1];
    if (example) loadExample(example);
    menu.selectedIndex = index;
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
  return replies
    .flatMap((reply) => (reply.status === "fulfilled" ? reply.value.value.rows : []))
    .map(parseData);
}

async function setUp({ streams, features }: Replies["overview"], about: Replies["about"]) {
  setText(byId("database"), `${about.user} @ ${about.database}`);
  document.title = `${about.database} · Tornado`;
  if (about.tiles) addTiles(about.tiles, about.attribution ?? "");
  const reply = about.backdrop
    ? await call("run", { statement: about.backdrop }).catch(sayError)
    : null;
  const backdrop = reply?.value.rows.map(parseData) ?? [];
  setBackdrop(backdrop);
  if (!hasSavedView)
    zoomTo((backdrop.length > 0 ? backdrop : await sample(streams)).flatMap(shapesIn), false);

  startParamList();
  startHandles();
  startTools();
  startActions();
  restoreQueries();
  startExamples(streams, features, about.backdrop === CITY_BACKDROP);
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
  for (let isSetUp = false; ; await sleep(POLL_MS)) {
    try {
      const overview = await refreshOverview();
      editor.offerOptions(overview.features.keys);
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
