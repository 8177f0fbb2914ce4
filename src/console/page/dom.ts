// Making and updating elements. A string always becomes a text node.

const DOUBLE_CLICK_MS = 800;
const DOUBLE_CLICK_PIXELS = 6;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function button(className: string, text: string, onClick: () => void, label?: string) {
  const made = element("button", className, text);
  made.addEventListener("click", onClick);
  if (label) made.title = made.ariaLabel = label;
  return made;
}

let [click, clickBefore]: (MouseEvent | undefined)[] = [];
addEventListener("click", (event) => ([click, clickBefore] = [event, click]), { capture: true });

/** Is the click at hand the second of a double click? A browser may not say so if it hits another element. */
export function isSecondClick() {
  if (!click?.detail || !clickBefore) return false;
  const distance = Math.hypot(click.x - clickBefore.x, click.y - clickBefore.y);
  const isSoon = click.timeStamp - clickBefore.timeStamp < DOUBLE_CLICK_MS;
  return click.detail > 1 || (isSoon && distance < DOUBLE_CLICK_PIXELS);
}

/** The second click of a double click is ignored: it lands on the entry that has moved up. */
export function removeButton(label: string, onClick: () => void) {
  const made = element("button", "quiet remove", "×");
  made.addEventListener("click", () => {
    if (!isSecondClick()) onClick();
  });
  made.title = made.ariaLabel = label;
  return made;
}

export function svg(tag: string, attributes: Record<string, string | number> = {}, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

export function find<Kind extends HTMLElement>(id: string, kind: new () => Kind): Kind {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page lacks #${id}.`);
  return found;
}

export const byId = (id: string) => find(id, HTMLElement);

/** Leaves the same text alone, which a screen reader would otherwise read out again. */
export function setText(target: HTMLElement, text: string) {
  if (target.textContent !== text) target.textContent = text;
}

export function showText(target: HTMLElement, text: string | undefined) {
  target.hidden = !text;
  setText(target, text ?? "");
}

export interface View<Item> {
  node: HTMLElement;
  update?: (item: Item) => void;
}

/**
 * A list whose entries keep their elements from one update to the next. An entry that has the focus
 * is never moved, which would lose it; if that entry goes, the one in its place gets the focus.
 */
export function keyedList<Item>(
  parent: HTMLElement,
  keyOf: (item: Item) => unknown,
  make: (item: Item) => View<Item>,
) {
  let views = new Map<unknown, View<Item>>();

  return (items: readonly Item[]) => {
    const old = views;
    const focusedAt = [...parent.children].findIndex((child) =>
      child.contains(document.activeElement),
    );
    const focused = parent.children[focusedAt];

    views = new Map();
    for (const item of items) {
      const view = old.get(keyOf(item)) ?? make(item);
      views.set(keyOf(item), view);
      view.update?.(item);
    }
    for (const [key, { node }] of old) if (!views.has(key)) node.remove();

    let next = parent.firstElementChild;
    for (const { node } of views.values()) {
      if (node === next || node === focused) next = node.nextElementSibling;
      else parent.insertBefore(node, next);
    }
    if (focused && !focused.isConnected) {
      const heir = [...views.values()][Math.min(focusedAt, views.size - 1)]?.node;
      (heir?.querySelector<HTMLElement>("button, input") ?? heir)?.focus({ preventScroll: true });
    }
  };
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (value: number) => compact.format(Math.round(value));
export const count = (value: number, noun: string) =>
  `${value.toLocaleString("en")} ${noun}${value === 1 ? "" : "s"}`;

const conjunction = new Intl.ListFormat("en");
export const listOf = (names: string[]) => conjunction.format(names);
export const quoted = (name: string) => `“${name}”`;
export const sleep = (milliseconds: number) =>
  new Promise((resume) => setTimeout(resume, milliseconds));

/** Calls the action at most once in so many milliseconds, and always after the last request. */
export function throttled(action: () => void, milliseconds: number) {
  let timer: number | undefined;
  let last = -Infinity;

  return () => {
    timer ??= window.setTimeout(
      () => {
        timer = undefined;
        last = performance.now();
        action();
      },
      Math.max(0, last + milliseconds - performance.now()),
    );
  };
}
