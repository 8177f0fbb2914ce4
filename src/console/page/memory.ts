// What a tab remembers across a reload.
import type { Json } from "./api";

interface Memory {
  statement: string;
  name: string;
  view: [latitude: number, longitude: number, zoom: number];
  params: [string, Json][];
  shown: string[];
  own: [name: string, statement: string][];
}

export function recall<Key extends keyof Memory>(key: Key) {
  return (JSON.parse(sessionStorage.getItem(key) ?? "null") ?? undefined) as
    Memory[Key] | undefined;
}

export function remember<Key extends keyof Memory>(key: Key, value: Memory[Key]) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    // The storage is full, and the page works without it.
  }
}
