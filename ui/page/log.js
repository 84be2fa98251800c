// The end of a task's log.

import { fill, h } from "./dom.js";
import { bytes } from "./format.js";
import { reporting } from "./parts.js";
import { get, url } from "./server.js";

const MOST_BYTES = 4 << 20;

/** As a terminal would leave it: no colours, and of a progress bar only its last state. */
function plain(text) {
  const lastState = (line) => line.split("\r").findLast(Boolean) ?? "";
  // biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
  const [escapes, controls] = [/\x1b\[[0-?]*[ -/]*[@-~]/g, /[\x00-\x08\x0b-\x1f\x7f]/g];
  return text.replace(escapes, "").split("\n").map(lastState).join("\n").replace(controls, "\ufffd");
}

/** `load` reads it again. It follows the end unless the reader has scrolled up, or is selecting. */
export function logPane(key, signal, firstBytes) {
  const [text, head, problem] = [h("pre"), h(""), h("")];
  const pane = h(".log", { tabindex: 0, role: "region", "aria-label": "Log" }, head, text);
  let [wanted, shown] = [firstBytes, ""];
  const showEarlier = () => {
    wanted = Math.min(MOST_BYTES, wanted * 16);
    load();
  };
  const load = () =>
    reporting(problem, async () => {
      const log = await get("log", { key, bytes: wanted }, signal);
      const [version, selection] = [`${log.from} ${log.size}`, getSelection()];
      if (version === shown || (!selection.isCollapsed && text.contains(selection.anchorNode))) return;
      shown = version;
      const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
      const earlier = h(
        "p.earlier",
        `${bytes(log.from)} before this`,
        wanted < MOST_BYTES && h("button.quiet", { onclick: showEarlier }, "Show more"),
        h("a", { href: url("whole-log", { key }), download: `${key}.log` }, "Download all"),
      );
      fill(head, log.from > 0 && earlier);
      fill(text, log.size ? plain(log.text) : h("span.faint", "Nothing printed."));
      if (isAtEnd) pane.scrollTop = pane.scrollHeight;
    });
  return { element: h("", problem, pane), load };
}
