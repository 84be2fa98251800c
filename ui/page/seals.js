// Seals: each one's report.

import { link, short } from "./address.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { copyable, empty, pill, reporting } from "./parts.js";
import { get, latest, url } from "./server.js";

function item(seal, chosen) {
  return h(
    "a.item.seal",
    { href: link("seals", { id: short(seal.id) }), "aria-current": seal === chosen && "true" },
    h("b", `${seal.pipeline}: ${seal.stage}`),
    pill(seal.retracted ? "retracted" : seal.verdict),
    h(
      "small",
      `${short(seal.id)} · ${moment(seal.time)}`,
      seal.registration !== "none" && ` · ${seal.registration.replace("_", " ")}`,
    ),
  );
}

export function seals(root, lifetime) {
  const problem = h("");
  fill(root, problem);
  return latest(lifetime, (signal, state) =>
    reporting(problem, async () => {
      const all = await get("seals", {}, signal);
      if (all.length === 0) {
        fill(
          root,
          empty(
            "No seals yet",
            "A stage with ",
            h("code", 'uses = "seal"'),
            " checks gates, and its report appears here.",
          ),
        );
        return;
      }
      const chosen = all.find((seal) => seal.id.startsWith(state.get("id") ?? ""));
      const list = h(
        ".card.list",
        all.map((seal) => item(seal, chosen)),
      );
      fill(root, problem, list);
      if (!chosen) throw new Error(`This store has no seal ${state.get("id")}.`);
      const address = url("report", { id: chosen.id });
      const save = h("a.button", { href: address, download: `${short(chosen.id)}.html` }, "Download");
      const tools = h(".toolbar", copyable(["pipe", "verify", short(chosen.id)]), save);
      const report = h("iframe.card", { src: address, sandbox: true, title: "Report" });
      fill(root, problem, h(".reader", list, h("", tools, report)));
      list.querySelector("[aria-current]").scrollIntoView({ block: "nearest" });
    }),
  );
}
