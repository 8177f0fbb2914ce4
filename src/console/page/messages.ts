// What the database has to say, under the editor.
import { type Report, reportOf } from "./api";
import { byId, element } from "./dom";

export function message(kind: "error" | "notice", report: Report) {
  const more = [report.detail, report.hint].flatMap((text) =>
    text ? [element("p", "", text)] : [],
  );
  const node = element("div", `message ${kind}`, element("b", "", report.message), ...more);
  if (kind === "error") node.role = "alert";
  return node;
}

export const say = (...nodes: HTMLElement[]) => byId("messages").replaceChildren(...nodes);
export const sayError = (error: unknown) => say(message("error", reportOf(error)));
