// The visualiser: rates, evaluators and migrations.
import { call, type Evaluator, type Migration, type Replies, reportOf } from "./api";
import { Chart, Rates } from "./chart";
import { byId, element, keyedList, setText, short, showText } from "./dom";
import { flash, showPartitions } from "./partitions";
import { refreshSources } from "./sources";
import { currentTab, onTabChange } from "./tabs";
import { refreshViews } from "./views";

const INSUFFICIENT_PRIVILEGE = "42501";
const LISTED_MIGRATIONS = 6;

const charts = {
  rows: new Chart("Rows a second"),
  results: new Chart("Results a second"),
  backlog: new Chart("Backlog"),
};
const rowRates = new Rates<number>();
const workRates = new Rates<number>();
const resultRates = new Rates<string>();

let latest: Replies["engine"] | undefined;
let isDenied = false;

const sum = (values: Iterable<number>) => [...values].reduce((a, b) => a + b, 0);
const isVisible = () => currentTab() === "engine";
const keyOf = (migration: Migration) => JSON.stringify(migration);

const showEvaluators = keyedList<Evaluator & { rate: number; share: number }>(
  byId("evaluators"),
  ({ slot, pid }) => `${slot} ${pid}`,
  ({ slot }) => {
    const bar = element("span");
    const load = element("div", "load", bar);
    const figures = element("span", "muted");
    load.role = "meter";
    load.ariaLabel = `Slot ${slot}'s share of the work`;
    return {
      node: element("li", "", element("b", "", `slot ${slot}`), load, figures),
      update({ role, busy, rate, share, memory_bytes: bytes }) {
        load.ariaValueNow = String(Math.round(100 * share));
        bar.style.width = `${load.ariaValueNow}%`;
        load.title = `${load.ariaValueNow}% of the work`;
        const work = `${short(rate)}/s · ${short(100 * busy)}% busy · ${short(bytes / 2 ** 20)} MB`;
        setText(figures, role === "active" ? work : role);
      },
    };
  },
);

const showMigrations = keyedList(byId("migrations"), keyOf, (migration) => {
  const { kind, from_slot: from, to_slot: to } = migration;
  const node = element(
    "li",
    "",
    element("span", "tag", kind),
    element("span", "grow", `slot ${from} → ${to}`),
    element("span", "muted", new Date(migration.at).toLocaleTimeString()),
  );
  node.title = `${short(migration.moved)} moved in ${short(migration.milliseconds)} ms`;
  return { node };
});

async function refreshEvaluators() {
  const { value } = await call("engine");
  const rates = rowRates.measure(value.evaluators.map(({ pid, rows }) => [pid, rows]));
  const work = workRates.measure(value.evaluators.map(({ pid, work }) => [pid, work]));
  const shareOf = (pid: number) => (work.get(pid) ?? 0) / (sum(work.values()) || 1);
  const known = new Set((latest ?? value).migrations.map(keyOf));

  charts.rows.add(sum(rates.values()));
  showEvaluators(
    value.evaluators.map((each) => ({
      ...each,
      rate: rates.get(each.pid) ?? 0,
      share: shareOf(each.pid),
    })),
  );
  showMigrations(value.migrations.slice(0, LISTED_MIGRATIONS));
  latest = value;
  if (!isVisible()) return;
  showPartitions(value.partitions);
  for (const migration of value.migrations) if (!known.has(keyOf(migration))) flash(migration);
}

/** The charts go on while the pane is hidden, so that it opens with their past. */
export async function refreshEngine({ streams, queries, features }: Replies["overview"]) {
  const rates = resultRates.measure(queries.map(({ name, results }) => [name, results]));
  charts.results.add(sum(rates.values()));
  charts.backlog.add(sum(streams.map(({ backlog }) => backlog ?? 0)));
  if (isVisible()) await refreshViews(features);
  try {
    if (!isDenied) await refreshEvaluators();
    if (isVisible()) await refreshSources();
    if (!isDenied) showText(byId("engine-note"), undefined);
  } catch (error) {
    const { code, message } = reportOf(error);
    isDenied ||= code === INSUFFICIENT_PRIVILEGE;
    const denial =
      "This role cannot see evaluators and partitions. Grant it pg_monitor, and reload.";
    showText(byId("engine-note"), code === INSUFFICIENT_PRIVILEGE ? denial : message);
    byId("monitoring").hidden = isDenied;
  }
}

async function rebalance() {
  setText(byId("rebalanced"), "Looking for a step…");
  try {
    setText(byId("rebalanced"), (await call("rebalance")).value ? "" : "No step would pay.");
  } catch (error) {
    setText(byId("rebalanced"), reportOf(error).message);
  }
  setTimeout(() => setText(byId("rebalanced"), ""), 5000);
}

byId("charts").append(...Object.values(charts).map((chart) => chart.node));
byId("rebalance").addEventListener("click", () => void rebalance());
onTabChange(() => {
  showPartitions((isVisible() ? latest?.partitions : undefined) ?? []);
  if (isVisible()) refreshSources().catch(() => undefined);
});
