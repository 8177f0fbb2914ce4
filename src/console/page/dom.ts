// Making and updating elements. A string always becomes a text node.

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

/** A list whose entries keep their elements, and so their focus, from one update to the next. */
export function keyedList<Item>(
  parent: HTMLElement,
  keyOf: (item: Item) => unknown,
  make: (item: Item) => View<Item>,
) {
  const views = new Map<unknown, View<Item>>();

  return (items: readonly Item[]) => {
    const keys = new Set(items.map(keyOf));
    for (const [key, view] of views) {
      if (keys.has(key)) continue;
      view.node.remove();
      views.delete(key);
    }
    items.forEach((item, index) => {
      const view = views.get(keyOf(item)) ?? make(item);
      views.set(keyOf(item), view);
      view.update?.(item);
      const present = parent.children.item(index);
      if (present !== view.node) parent.insertBefore(view.node, present);
    });
  };
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const short = (value: number) => compact.format(Math.round(value));
export const count = (value: number, noun: string) =>
  `${value.toLocaleString("en")} ${noun}${value === 1 ? "" : "s"}`;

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
