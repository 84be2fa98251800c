//! `pipe report`: a seal as one HTML page, with no script and no request.

mod chart;
mod exhibits;
mod reading;

use crate::language::Value;
use crate::plan::Action;
use crate::seal::{Checker, Depth};
use crate::{Drawing, Error, Project, Result, SealReport, draft};
use exhibits::Exhibits;
use itertools::Itertools;
use pipe_store::Access;
use serde_json::json;
use std::path::Path;

/// The most tasks that the provenance lists.
const TASKS: usize = 500;

impl Project {
    pub fn report(&self, name: Option<&str>, path: &Path) -> Result<SealReport> {
        draft::check_absent(path)?;
        let seal = self.seal(name, Access::Read)?;
        let checked = Checker::new(self).check(&seal, Depth::Records)?;
        let (report, tasks) =
            (seal.report()?, seal.plan.tasks.iter().map(|sealed| &*sealed.task).collect_vec());
        let declared = tasks
            .last()
            .and_then(|task| if let Action::Seal { gates, .. } = &task.action { Some(gates) } else { None });
        let gates = report.gates.iter().map(|gate| {
            let about = declared.and_then(|gates| gates.iter().find(|other| other.name == gate.name)).map(|gate| &gate.about);
            let values = gate.readings(120).collect_vec();
            json!({ "name": gate.name, "about": about, "check": gate.check, "required": gate.required, "verdict": gate.verdict, "error": gate.error, "values": values })
        });
        let receipts = tasks.iter().zip(&seal.receipts).take(TASKS).map(|(task, receipt)| {
            json!({
                "name": task.name, "action": format!("{:.300}", task.action.describe()), "key": receipt.key.short(), "host": receipt.host,
                "device": receipt.device, "isolation": receipt.isolation, "started": format!("{:.19}Z", receipt.started), "seconds": receipt.seconds,
            })
        });
        let sources = seal.plan.named_roots().map(|(name, node)| (name, node.digest));
        let mut params = Vec::new();
        seal.params()?.leaves("", &mut |name, value: &Value| {
            params.push((name.to_owned(), format!("{:.300}", value.to_string())))
        });
        params.retain(|(name, _)| !name.is_empty());
        let signers = seal
            .signatures()?
            .iter()
            .map(|made| made.public_key().fingerprint(Default::default()).to_string())
            .collect_vec();
        let context = json!({
            "seal": report, "short": report.id.short(), "passes": report.passes(), "gates": gates.collect_vec(),
            "notes": report.notes.iter().cloned().chain(report.disclosures.lines()).chain(checked.notes).collect_vec(),
            "graph": chart::graph(&Drawing::of(&seal.plan)),
            "exhibits": Exhibits::of(&seal)?, "thin": seal.thin,
            "params": params, "sources": sources.collect_vec(), "signers": signers,
            "builds": seal.receipts.iter().map(|receipt| &receipt.build).unique().collect_vec(),
            "receipts": receipts.collect_vec(), "more_tasks": tasks.len().saturating_sub(TASKS),
        });
        // The name's ending turns on the escaping of every value.
        let page = minijinja::Environment::new().render_named_str(
            "page.html",
            include_str!("page.html"),
            minijinja::value::Serde(&context),
        );
        draft::write_new(
            path,
            page.map_err(|error| Error::failure(format!("the page cannot be made: {error}")))?.as_bytes(),
        )?;
        Ok(report)
    }
}
