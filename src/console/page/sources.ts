// The sources: which are connected, why one has failed, and their switches.
import { call, reportOf, type Source } from "./api";
import {
  button,
  byId,
  element,
  keyedList,
  quoted,
  setText,
  short,
  showText,
  type View,
} from "./dom";

/** For each source whose switch is being set, where the last click wants it. */
const wanted = new Map<string, boolean>();
let lastSwitched = 0;

const tell = (text?: string) => showText(byId("sources-note"), text);

/** One call at a time, until the switch is where the last click wants it. */
async function setSwitch(name: string, isOn: boolean) {
  const isUnderWay = wanted.has(name);
  wanted.set(name, isOn);
  if (isUnderWay) return;
  try {
    for (let sent; sent !== wanted.get(name);) {
      sent = wanted.get(name);
      await call(sent ? "activate" : "deactivate", { name });
    }
  } catch (error) {
    tell(`${quoted(name)} was not switched: ${reportOf(error).message}`);
  }
  wanted.delete(name);
  lastSwitched = performance.now();
  await refreshSources().catch(() => undefined);
}

function sourceView(source: Source): View<Source> {
  const { name } = source;
  const held = element("span", "tag");

  // A held source looks switched on, so a click on it means "off".
  const toggle = button("", name, () => {
    const isOn = toggle.ariaPressed !== "true" && source.holders === 0;
    const holders = `${source.holders} ${source.holders === 1 ? "query holds" : "queries hold"}`;
    tell(
      source.holders > 0
        ? `${quoted(name)} stays active while ${holders} it. Its own switch is off.`
        : undefined,
    );
    toggle.ariaPressed = String(isOn);
    void setSwitch(name, isOn);
  });
  const update = (fresh: Source) => {
    source = fresh;
    toggle.dataset.state = source.state;
    toggle.ariaPressed = String(wanted.get(name) ?? source.switched_on);
    toggle.title = `${source.state} · ${source.wrapper} · ${short(source.rows ?? 0)} rows`;
    setText(held, source.holders > 0 ? "held" : "");
  };
  return { node: element("li", "", toggle, held), update };
}

const showSources = keyedList(byId("sources"), ({ name }: Source) => name, sourceView);

const showErrors = keyedList<Source>(
  byId("source-errors"),
  ({ name }) => name,
  () => {
    const node = element("li");
    const update = ({ name, state, last_error: error }: Source) => {
      node.className = state === "failed" ? "message error" : "message";
      const what = state === "failed" ? " has failed" : `, ${state}, last had this error`;
      setText(node, `${name}${what}: ${error ?? "only its owner and pg_monitor may see why"}`);
    };
    return { node, update };
  },
);

/** An answer from before the last switch was set would show that switch as it was. */
export async function refreshSources() {
  const askedAt = performance.now();
  const { value } = await call("sources");
  if (askedAt < lastSwitched) return;
  const connected = value.filter(({ state }) => state === "connected").length;
  value.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  setText(byId("connected"), value.length > 0 ? `${connected} connected` : "");
  showSources(value);
  showErrors(value.filter(({ state, last_error: error }) => state === "failed" || error));
}
