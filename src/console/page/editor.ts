// The statement and its form. The statement is a textarea, with its text in colour behind it.
import type { EventOptions } from "./api";
import { byId, element, find, setText } from "./dom";
import { recall, remember } from "./memory";
import { headingOf, isPapersLanguage, tokenize } from "./statement";

/** All that the form holds. An emit of "" leaves the choice to the database. */
export interface Draft {
  statement: string;
  name: string;
  emit: string;
  options: EventOptions;
}

const DELAYS = ["add_after", "remove_after", "cooldown", "every"] as const;

const input = find("statement", HTMLTextAreaElement);
const nameInput = find("name", HTMLInputElement);
const emitInput = find("emit", HTMLSelectElement);
const optionsPart = find("event-options", HTMLDetailsElement);
const optionInput = (name: keyof EventOptions) => find(`option-${name}`, HTMLInputElement);

let hasKeys = false;
/** The form as the user last left it, if that is not what the page wrote there. */
let handwritten: Draft | undefined;

function paint(errorAt = -1) {
  const text = input.value;
  const nodes = tokenize(text).map(({ kind, text: token, start }) => {
    const isBlamed = start <= errorAt && errorAt < start + token.length;
    if (isBlamed) return element("mark", "", token);
    return kind === "word" || kind === "other" ? token : element("span", kind, token);
  });
  const painted = document.createDocumentFragment();
  for (const node of nodes) painted.append(node);

  // This also gives a last, empty line its height.
  painted.append(errorAt >= text.length ? element("mark", "", "\u00a0") : " ");
  byId("highlight").replaceChildren(painted);
}

/** A field that is switched off counts as empty. */
function readOptions() {
  const written = (name: keyof EventOptions) =>
    optionInput(name).disabled ? "" : optionInput(name).value.trim();
  const key = written("key")
    .split(",")
    .map((column) => column.trim())
    .filter(Boolean);
  const options: EventOptions = key.length > 0 ? { key } : {};
  for (const name of DELAYS) if (written(name)) options[name] = written(name);
  return options;
}

const read = (): Draft => ({
  statement: input.value,
  name: nameInput.value,
  emit: emitInput.value,
  options: readOptions(),
});

function changed() {
  const isPapers = isPapersLanguage(input.value);
  const heading = headingOf(input.value);
  paint();
  setText(byId("language"), !input.value.trim() ? "" : isPapers ? "the papers’ language" : "SQL");
  emitInput.hidden = isPapers;
  optionsPart.hidden = isPapers || !hasKeys;
  optionInput("cooldown").disabled = emitInput.value === "changes";
  for (const name of ["add_after", "remove_after", "every"] as const)
    optionInput(name).disabled = emitInput.value === "matches";
  setText(byId("options-given"), Object.keys(readOptions()).join(", "));
  nameInput.disabled = heading !== undefined;
  nameInput.value = heading?.name ?? nameInput.value;
  remember("draft", read());
}

function fillForm({ name, emit, options }: Draft) {
  nameInput.value = name;
  emitInput.value = emit;
  optionInput("key").value = options.key?.join(", ") ?? "";
  for (const delay of DELAYS) optionInput(delay).value = options[delay] ?? "";
  optionsPart.open = Object.keys(options).length > 0;
  changed();
}

/** As if it were typed, so that Ctrl+Z takes it back. Setting the value would end the undo history. */
function type(statement: string) {
  const focused = document.activeElement;
  input.focus({ preventScroll: true });
  input.select();
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Nothing else can be undone.
  if (!document.execCommand("insertText", false, statement)) input.value = statement;
  input.blur();
  if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

export const editor = {
  input,
  read,

  /** Gives what the user had written before, if anything. */
  write(draft: Draft) {
    const before = handwritten;
    if (draft.statement !== input.value) type(draft.statement);
    fillForm(draft);
    handwritten = before;
    return before?.statement === draft.statement ? undefined : before;
  },

  /** Says whether the database knows keys and delays. */
  offerOptions(isOffered: boolean) {
    if (hasKeys === isOffered) return;
    hasKeys = isOffered;
    changed();
  },

  /** Marks the token at an index of the text, and puts the caret there. */
  blame(index: number) {
    paint(index);
    input.focus();
    input.setSelectionRange(index, index);
  },
};

byId("draft").addEventListener("input", () => {
  changed();
  handwritten = input.value.trim() ? read() : undefined;
});

const saved = recall("draft");
if (saved?.statement) handwritten = saved;
input.value = saved?.statement ?? "";
fillForm(saved ?? read());
