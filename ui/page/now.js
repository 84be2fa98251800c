// Now: a run's graph and tasks, and the curves and logs of the tasks that are running.

import { link, resultLink, short } from "./address.js";
import { curveCharts } from "./charts.js";
import { drawing, fill, h, whenChanged } from "./dom.js";
import { command, counted, duration, moment, whole } from "./format.js";
import { logPane } from "./log.js";
import { dot, empty, facts, notes, pill, reporting, section, taskName } from "./parts.js";
import { get, latest, poll } from "./server.js";

const LOG_BYTES = 8 << 10;
const MOST_LOGS = 8;
const MOST_KEYS = 500;
/** Finished tasks fill up the charts to this many. */
const TASKS_DRAWN = 16;

const PROGRESS = ["reused", "accepted", "ran", "failed", "running", "queued", "waiting", "blocked", "skipped"];

const commandOf = (run) => command(["pipe", ...run.arguments]);

/** What sets a run apart from others of its pipeline. */
function briefly(run) {
  const words = run.arguments.filter((word) => !["run", "--set"].includes(word) && !word.endsWith(".toml"));
  return command([run.pipeline, ...words]);
}

function head({ run, counts: given }) {
  const counts = given.toSorted(([a], [b]) => PROGRESS.indexOf(a) - PROGRESS.indexOf(b));
  const git = run.commit && `${run.branch ?? "commit"} ${run.commit.slice(0, 8)}${run.dirty ? ", with changes" : ""}`;
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const share = ([state, count]) => h(`i.${state}`, { style: { "flex-grow": count / total } });
  return [
    h("header.title", h("h1", run.pipeline), pill(run.state)),
    facts(h("code", commandOf(run)), moment(run.started), run.seconds !== null && duration(run.seconds), run.user, git),
    run.error && h("p.problem", run.error),
    h(".progress", counts.map(share)),
    h(
      "p.legend",
      counts.map(([state, count]) => h("span", dot(state), h("b", whole(count)), state)),
    ),
  ];
}

function stageRow({ name, tasks, more }) {
  const chip = (task) => {
    const text = task.count > 1 ? counted(task.count, "task") : task.name.slice(name.length + 1, -1) || task.state;
    const attributes = { href: task.key && resultLink(task.key), title: `${task.name}: ${task.why ?? task.state}` };
    return h(`${task.key ? "a" : "span"}.chip.${task.state}`, attributes, dot(task.state), h("span", text));
  };
  const rest = more > 0 && h("span.faint", `and ${whole(more)} more`);
  return h(
    ".stage",
    { "data-stage": name },
    h("a", { href: link("results", { stage: name }) }, name),
    h("", tasks.map(chip), rest),
  );
}

function runList({ runs, more_runs, chosen }) {
  const item = (run) =>
    h(
      "a.item",
      { href: link("now", { run: short(run.id) }), "aria-current": run.id === chosen && "true" },
      dot(run.state),
      h("code", { title: commandOf(run) }, briefly(run)),
      h("small", moment(run.started), run.seconds !== null && ` · ${duration(run.seconds)}`),
    );
  return section(
    "Runs",
    h(".card.list", runs.map(item)),
    notes(more_runs ? [`${whole(more_runs)} earlier runs are not shown. pipe log lists them all.`] : []),
  );
}

/** A card for each running task. A card stays as it is while its task runs. */
function logCards(signal) {
  const [grid, remarks, cards] = [h(".logs"), h(""), new Map()];
  const element = section("Logs", grid, remarks);
  element.hidden = true;
  function load(running) {
    const shown = running.slice(0, MOST_LOGS);
    for (const [key, card] of cards) {
      if (shown.some((task) => task.key === key)) continue;
      card.element.remove();
      cards.delete(key);
    }
    for (const { key, name, seconds } of shown) {
      if (!cards.has(key)) {
        const [log, clock] = [logPane(key, signal, LOG_BYTES), h("span.faint")];
        const header = h("header", dot("running"), h("a", { href: resultLink(key) }, taskName(name)), clock);
        cards.set(key, { log, clock, element: grid.appendChild(h(".card.terminal", header, log.element)) });
      }
      fill(cards.get(key).clock, seconds !== null && duration(seconds));
    }
    const more = running.length - shown.length;
    fill(remarks, notes(more ? [`${whole(more)} more are running. Open a task for its log.`] : []));
    element.hidden = running.length === 0;
    return Promise.all([...cards.values()].map((card) => card.log.load()));
  }
  return { element, load };
}

export function now(root, lifetime) {
  return latest(lifetime, (signal, state) => {
    const [top, graph, tasks, side, problem] = [h(""), h(""), h(""), h("aside"), h("")];
    const [curves, logs] = [curveCharts(signal), logCards(signal)];
    const curveSection = section("Curves", curves.element);
    curveSection.hidden = true;
    const page = h(".split", h("", top, graph, curveSection, logs.element, tasks), side);
    fill(root, problem);

    const showHead = whenChanged((data) => fill(top, head(data)));
    const showRuns = whenChanged((data) => fill(side, runList(data)));
    const showTasks = whenChanged((stages) => fill(tasks, section("Tasks", h(".card.stages", stages.map(stageRow)))));
    const frame = h(".card.graph-frame", {
      onclick: ({ target }) => {
        const name = target.closest(".node")?.dataset.name;
        const row = [...tasks.querySelectorAll(".stage")].find((stage) => stage.dataset.stage === name);
        row?.querySelector("a").focus();
      },
    });
    const showGraph = whenChanged(({ svg, notes: remarks }) => {
      const scrolled = frame.scrollLeft;
      fill(graph, svg && fill(frame, drawing(svg)), notes(remarks));
      frame.scrollLeft = scrolled;
    });
    let drawnKeys;

    poll(signal, () =>
      reporting(problem, async () => {
        const found = await get("now", { run: state.get("run") }, signal);
        if (!found.run) {
          const advice = ["Start one with ", h("code", "pipe run"), ", and watch its tasks, curves and logs here."];
          fill(
            root,
            problem,
            empty("No run yet", advice, " Earlier work is under ", h("a", { href: link("results") }, "Results"), "."),
          );
          return;
        }
        if (!root.contains(page)) fill(root, problem, page);
        showHead({ run: found.run, counts: found.counts });
        showRuns({ runs: found.runs, more_runs: found.more_runs, chosen: found.run.id });
        showGraph(found.graph);
        showTasks(found.stages);
        const key = [...new Set([...found.running.map((task) => task.key), ...found.finished].map(short))].slice(
          0,
          MOST_KEYS,
        );
        const version = found.running.length ? null : key.join();
        const isOutdated = version === null || version !== drawnKeys;
        drawnKeys = version;
        await Promise.all([
          logs.load(found.running),
          isOutdated && curves.load({ key, tasks: Math.max(TASKS_DRAWN, found.running.length) }),
        ]);
      }).then(() => true),
    );
  });
}
