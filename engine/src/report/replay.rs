//! The commands that check all that can be checked of a seal, and what is left on trust.

use super::words::some;
use crate::Result;
use crate::plan::Location;
use crate::seal::Seal;
use foldhash::HashSet;
use itertools::Itertools;
use pipe_builtin::Rule;
use pipe_store::Node;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub(super) struct Replay {
    steps: Vec<Step>,
    limits: Vec<String>,
}

#[derive(Serialize)]
struct Step {
    what: &'static str,
    commands: Vec<String>,
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "PATH".to_owned(), String::from)
}

impl Replay {
    /// `bundle` is the file that the seal came from, if it did.
    pub fn of(seal: &Seal, bundle: Option<&Path>, held: &HashSet<Node>) -> Result<Self> {
        // A holdout that no task has opened is not needed, and must not be given away.
        let mut links = seal.plan.tasks.iter().flat_map(|sealed| sealed.task.links());
        let held = if links.any(|link| link.holdout().is_some()) { held } else { &HashSet::default() };
        let is_signed = !seal.signatures()?.is_empty();
        let trust = if is_signed { "--signers allowed_signers" } else { "--trust" };
        let in_place = seal.plan.roots.keys().filter_map(|origin| origin.source()).unique();
        let in_place =
            in_place.map(|source| &seal.plan.sources[source]).filter_map(|source| match &source.place {
                Location::Path { path, snapshot: false } => {
                    Some(format!("{}={}", source.name, path.display()))
                }
                _ => None,
            });
        let sources: String = in_place.map(|place| format!(" --source {}", quoted(&place))).collect();
        let verify =
            |what: &str| ["", " --end-to-end"].map(|flag| format!("pipe verify {what}{flag}")).to_vec();
        let id = seal.id.short();
        let file = bundle.and_then(Path::file_name).map(|name| quoted(&format!("./{}", name.display())));
        let steps = match (file, seal.thin) {
            (file, true) => {
                let signers = if is_signed { format!(" {trust}") } else { String::new() };
                let commands = vec![format!("pipe verify {} --no-replay{signers}", file.unwrap_or(id))];
                vec![Step { what: "Recompute its keys and evaluate its gates again:", commands }]
            }
            (Some(file), false) => {
                let commands = verify(&format!("{file} {trust}{sources}"));
                vec![Step { what: "Replay the bundle. That runs its commands as you:", commands }]
            }
            (None, false) => {
                let holdout = if held.is_empty() { "" } else { " --with-holdout" };
                let mut commands = vec![format!("pipe export {id}{holdout} -o claim.tar")];
                commands.extend(verify(&format!("claim.tar {trust}{sources}")));
                vec![
                    Step { what: "Replay it in the project that holds it:", commands: verify(&id) },
                    Step { what: "Or send a bundle, and replay that anywhere:", commands },
                ]
            }
        };
        let mut limits = limits(seal, bundle.is_some(), held)?;
        if !sources.is_empty() && !seal.thin {
            limits.push(
                "A bundle leaves out data that is read in place. Point `--source` at your copy.".to_owned(),
            );
        }
        Ok(Self { steps, limits })
    }
}

fn limits(seal: &Seal, is_bundle: bool, held: &HashSet<Node>) -> Result<Vec<String>> {
    if seal.thin {
        let limit = "Only its records and gate inputs are here, so no task can be replayed. Ask its author for a full bundle.";
        return Ok(vec![limit.to_owned()]);
    }
    let mut limits = vec![
        "The first replay gives each task its sealed inputs. `--end-to-end` gives it the replayed ones, \
         which shows whether the verdict follows from the sources alone."
            .to_owned(),
    ];
    let outputs = seal.plan.tasks.iter().flat_map(|sealed| {
        let unchecked = sealed.task.outputs.iter().filter(|output| output.rule == Some(Rule::Unchecked));
        unchecked.map(|output| format!("`{}.{}`", sealed.task.stage, output.name))
    });
    let unchecked = outputs.unique().collect_vec();
    if !unchecked.is_empty() {
        limits.push(format!("Marked `unchecked`, so never compared: {}.", some(unchecked.iter(), 12)));
    }
    let present: Vec<bool> = held.iter().map(|file| seal.store.has(file)).try_collect()?;
    if present.contains(&false) {
        limits
            .push("Held-out files are not here, so the tasks that read them cannot be verified.".to_owned());
    } else if !held.is_empty() && !is_bundle {
        limits.push("`--with-holdout` gives the held-out files to whoever gets the bundle.".to_owned());
    }
    Ok(limits)
}
