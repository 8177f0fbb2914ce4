// The tabs under the map, and the bar that shares the height between the two.
import { byId } from "./dom";
import { allTabs } from "./memory";
import { clamp } from "./shapes";

const TABS = ["results", "events", "engine"] as const;
const KEY_STEP_PERCENT = 5;

export type Tab = (typeof TABS)[number];

const listeners: (() => void)[] = [];
let current: Tab = "results";

export const currentTab = () => current;
export const onTabChange = (listener: () => void) => listeners.push(listener);

/** Results and Events share a pane. */
export function openTab(chosen: Tab) {
  current = chosen;
  for (const tab of TABS) {
    byId(`${tab}-tab`).ariaSelected = String(tab === chosen);
    byId(`${tab}-tab`).tabIndex = tab === chosen ? 0 : -1;
  }
  byId("engine-pane").hidden = chosen !== "engine";
  byId("results-pane").hidden = chosen === "engine";
  byId("results-pane").setAttribute("aria-labelledby", `${chosen}-tab`);
  for (const listener of listeners) listener();
}

function startDivider() {
  const divider = byId("divider");
  const resize = (percent: number) => {
    const height = Math.round(clamp(percent, 10, 80));
    divider.ariaValueNow = String(height);
    document.body.style.setProperty("--results-height", `${height}vh`);
    allTabs.remember("resultsHeight", height);
  };
  divider.addEventListener("pointerdown", (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  });
  divider.addEventListener("pointermove", ({ pointerId, clientY }) => {
    if (divider.hasPointerCapture(pointerId)) resize(100 - (100 * clientY) / innerHeight);
  });
  divider.addEventListener("keydown", ({ key }) => {
    const step = Number(key === "ArrowUp") - Number(key === "ArrowDown");
    resize(Number(divider.ariaValueNow) + step * KEY_STEP_PERCENT);
  });
  resize(allTabs.recall("resultsHeight") ?? Number(divider.ariaValueNow));
}

export function startTabs() {
  TABS.forEach((tab, index) => {
    byId(`${tab}-tab`).addEventListener("click", () => openTab(tab));
    byId(`${tab}-tab`).addEventListener("keydown", ({ key }) => {
      const step = Number(key === "ArrowRight") - Number(key === "ArrowLeft");
      const next = TABS.at((index + step) % TABS.length) ?? tab;
      if (step === 0) return;
      openTab(next);
      byId(`${next}-tab`).focus();
    });
  });
  openTab("results");
  startDivider();
}
