// The statement: a textarea, with its text in colour behind it.
import { byId, element, find, setText } from "./dom";
import { recall, remember } from "./memory";
import { headingOf, isPapersLanguage, tokenize } from "./statement";

const input = find("statement", HTMLTextAreaElement);
const nameInput = find("name", HTMLInputElement);
const emitInput = find("emit", HTMLSelectElement);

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

function changed() {
  const isPapers = isPapersLanguage(input.value);
  const heading = headingOf(input.value);
  paint();
  setText(byId("language"), !input.value.trim() ? "" : isPapers ? "the papers’ language" : "SQL");
  emitInput.hidden = isPapers;
  nameInput.disabled = heading !== undefined;
  nameInput.value = heading?.name ?? nameInput.value;
  remember("statement", input.value);
  remember("name", nameInput.value);
}

export const editor = {
  input,

  read: () => ({ statement: input.value, name: nameInput.value, emit: emitInput.value || null }),

  write(statement: string, name: string, emit = "changes") {
    input.value = statement;
    nameInput.value = name;
    emitInput.value = emit;
    changed();
  },

  /** Marks the token at an index of the text, and puts the caret there. */
  blame(index: number) {
    paint(index);
    input.focus();
    input.setSelectionRange(index, index);
  },
};

input.addEventListener("input", changed);
nameInput.addEventListener("input", () => remember("name", nameInput.value));
editor.write(recall("statement") ?? "", recall("name") ?? "");
