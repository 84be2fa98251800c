//! `pipe report`: a seal as one HTML page, with no script and no request.

mod charts;
mod curves;
mod gates;
mod outputs;
mod pictures;
mod provenance;
mod reading;
mod replay;
mod stages;
mod summaries;
mod sweeps;
mod values;
mod words;

use crate::seal::{Checker, Depth};
use crate::{Error, Project, Result, SealReport, draft};
use charts::Charts;
use itertools::Itertools;
use outputs::{Kind, Outputs};
use pipe_store::Access;
use provenance::Provenance;
use replay::Replay;
use serde_json::json;
use std::path::Path;
use values::Table;

const TEMPLATES: [(&str, &str); 3] = [
    ("page.html", include_str!("page.html")),
    ("parts.html", include_str!("parts.html")),
    ("page.css", include_str!("page.css")),
];

impl Project {
    pub fn report(&self, name: Option<&str>, path: &Path) -> Result<SealReport> {
        draft::check_absent(path)?;
        let (report, page) = self.report_page(name)?;
        draft::write_new(path, page.as_bytes())?;
        Ok(report)
    }

    /// What the seal states, and its page.
    fn report_page(&self, name: Option<&str>) -> Result<(SealReport, String)> {
        let seal = self.seal(name, Access::Read)?;
        let checked = Checker::new(self).check(&seal, Depth::Records)?;
        let (report, held, store) = (seal.report()?, seal.contents()?.held, &*seal.store);
        let gates = gates::gates(&seal, &report, &held)?;
        let mut outputs = Outputs::of(&seal, &self.builtins, &held)?;

        let (mut curves, mut sweeps) = (Charts::default(), Charts::default());
        let winners = sweeps::add_searches(&mut sweeps, &seal);
        let (logs, mut unread_logs) = outputs.take(Kind::Curves);
        logs.iter().try_for_each(|log| curves::add(&mut curves, store, log, &mut unread_logs))?;
        let (pictures, mut unshown_pictures) = outputs.take(Kind::Pictures);
        let galleries = pictures::galleries(store, &pictures, &mut unshown_pictures)?;
        let (mut reports, mut unread_reports) = outputs.take(Kind::Values);
        // The last stages tend to hold the results, and the first the bookkeeping.
        reports.reverse();
        reports.sort_by_key(|exhibit| !exhibit.is_judged);
        let (mut tables, mut leaderboards, mut openings) = (Vec::new(), Vec::new(), Vec::new());
        for exhibit in &reports {
            let documents = values::documents(store, exhibit, &mut unread_reports)?;
            curves::add_listed(&mut curves, exhibit, &documents, &mut unread_logs)?;
            openings.extend(summaries::of(exhibit, &documents));
            leaderboards.extend(sweeps::leaderboards(exhibit, &documents));
            sweeps::add(&mut sweeps, exhibit, &documents);
            tables.extend(Table::of(exhibit, &documents));
        }
        curves.notes.extend(unread_logs.lines("file"));

        let own_about = Some(seal.plan.own().about.clone()).filter(|about| !about.is_empty());
        let bundle = name.map(Path::new).filter(|_| seal.is_from_bundle());
        let context = json!({
            "seal": report,
            "short": report.id.short(),
            "passes": report.passes(),
            "thin": seal.thin,
            "is_bundle": bundle.is_some(),
            "abouts": provenance::pipeline_about(&seal)?.into_iter().chain(own_about).collect_vec(),
            "reasons": gates::reasons(&report, &gates),
            "openings": openings,
            "disclosures": report.disclosures.lines().into_iter().chain(checked.notes).collect_vec(),
            "gates": gates,
            "curves": curves,
            "sweeps": sweeps,
            "winners": winners,
            "leaderboards": leaderboards,
            "galleries": galleries,
            "picture_notes": unshown_pictures.lines("picture"),
            "tables": tables,
            "value_notes": unread_reports.lines("file"),
            "absent": outputs.absent.lines("folder"),
            "graph": stages::graph(&seal.plan),
            "stages": stages::list(&seal.plan)?,
            "made": Provenance::of(&seal)?,
            "replay": Replay::of(&seal, bundle, &held)?,
        });
        let page =
            render(&context).map_err(|error| Error::failure(format!("the page cannot be made: {error}")))?;
        Ok((report, page))
    }
}

fn render(context: &serde_json::Value) -> Result<String, minijinja::Error> {
    let mut templates = minijinja::Environment::new();
    // A name that ends in `.html` turns on the escaping of every value.
    TEMPLATES.into_iter().try_for_each(|(name, text)| templates.add_template(name, text))?;
    templates.get_template("page.html")?.render(minijinja::value::Serde(context))
}
