// What a tab remembers across a reload, and what all tabs of the browser remember.
import type { Draft } from "./editor";
import type { Ownership } from "./following";
import type { JsonText } from "./json";

interface TabMemory {
  draft: Draft;
  view: [latitude: number, longitude: number, zoom: number];
  parameters: [name: string, value: JsonText][];
  /** Every name that a parameter has had. */
  spentNames: string[];
  shown: string[];
  selected: string | null;
  owned: [query: string, Ownership][];
  colorBy: [query: string, column: string][];
}

interface BrowserMemory {
  /** For each 'matches' query that was replaced, the last result of its former text. */
  replacements: [query: string, { definition: string; seq: number }][];
  resultsHeight: number;
}

function memoryIn<Memory>(storage: Storage) {
  function recall<Key extends keyof Memory & string>(key: Key) {
    return (JSON.parse(storage.getItem(key) ?? "null") ?? undefined) as Memory[Key] | undefined;
  }

  function remember<Key extends keyof Memory & string>(key: Key, value: Memory[Key]) {
    try {
      storage.setItem(key, JSON.stringify(value));
    } catch {
      // The storage is full, and the page works without it.
    }
  }
  return { recall, remember };
}

export const { recall, remember } = memoryIn<TabMemory>(sessionStorage);
export const allTabs = memoryIn<BrowserMemory>(localStorage);
