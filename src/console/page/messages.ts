// What the database and the page have to say, under the editor; and the questions that the page asks.
import { type Report, reportOf } from "./api";
import { button, byId, element, find, isSecondClick, setText } from "./dom";

export type Offer = [label: string, action: () => void];

export function message(kind: "error" | "notice" | "plain", report: Report, ...offers: Offer[]) {
  const more = [report.detail, report.hint].flatMap((text) =>
    text ? [element("p", "", text)] : [],
  );
  const node = element("div", `message ${kind}`, element("b", "", report.message), ...more);
  if (offers.length > 0)
    node.append(
      element("div", "row", ...offers.map(([label, action]) => button("", label, action))),
    );
  if (kind === "error") node.role = "alert";
  return node;
}

export const say = (...nodes: HTMLElement[]) => byId("messages").replaceChildren(...nodes);
export const sayError = (error: unknown) => say(message("error", reportOf(error)));

const dialog = find("question", HTMLDialogElement);

/** Asks before a step that cannot be taken back. */
export function ask(question: string, consequence: string, yes: string) {
  setText(byId("question-title"), question);
  setText(byId("question-text"), consequence);
  setText(byId("question-yes"), yes);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise<boolean>((answer) =>
    dialog.addEventListener("close", () => answer(dialog.returnValue === "yes"), { once: true }),
  );
}

// The second click of the double click that opened the question is no answer to it.
for (const choice of dialog.querySelectorAll("button"))
  choice.addEventListener("click", () => {
    if (!isSecondClick()) dialog.close(choice.value);
  });
