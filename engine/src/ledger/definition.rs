//! Definitions and claims: digests of all that decides what a pipeline computes and how it is judged.
//!
//! Each stage and source has a digest of its own text and content. A claim hashes a seal's required gates
//! with the digests of all that they can reach, and a definition hashes them all. Freezes rest on these bytes.

use super::coverage::{Coverage, first_uncovered, patterns_name};
use crate::bind::{Binder, Files};
use crate::paths::is_glob;
use crate::plan::written::{self, Written};
use crate::plan::{Expansions, Layout, Location, Named, Origin, Resolver, SourceId, StageId, Task, graph};
use crate::{Error, Result};
use foldhash::HashMap;
use pipe_store::{Digest, FrozenClaim, Node, Store};
use serde_json::json;
use std::collections::BTreeSet;
use std::rc::Rc;

/// Where the content of files and sources is found: on disk, or in a seal.
pub(crate) trait Content {
    fn files(&mut self, layout: &Layout, stage: StageId, patterns: &[String]) -> Result<Files>;

    /// A `path` source, less its holdout.
    fn source(&mut self, layout: &Layout, source: SourceId) -> Result<Node>;
}

impl Content for Binder {
    fn files(&mut self, layout: &Layout, stage: StageId, patterns: &[String]) -> Result<Files> {
        let (folder, mut patterns) = (layout.folder(stage), patterns.to_vec());
        if layout.stages[stage].has_late_values() {
            // A file that an axis could select need not exist. If one is selected, that fails its task.
            let root = layout.project.root.join(&folder);
            patterns.retain(|p| p.starts_with('!') || is_glob(p) || root.join(p).symlink_metadata().is_ok());
        }
        let files = self.files_in(layout, &folder, &patterns);
        files.map_err(|error| layout.blame(layout.name(Named::Stage(stage)), "files", error))
    }

    fn source(&mut self, layout: &Layout, source: SourceId) -> Result<Node> {
        let unread =
            || Error::failure(format!("the source `{}` cannot be read", layout.sources[source].name));
        self.root(layout, &Origin::Source(source))?.ok_or_else(unread)
    }
}

/// What can be reached from a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Point {
    Whole(Named),
    /// A seal's required gates, on which a stage that comes after it turns.
    Required(StageId),
}

struct Piece {
    digest: Digest,
    next: Vec<Point>,
    /// After each list of patterns.
    files: Vec<(String, Files)>,
    source: Option<Node>,
}

pub(crate) struct Claim {
    pub frozen: FrozenClaim,
    /// The stages and sources that the required gates rest on.
    pub upstream: BTreeSet<Named>,
    /// As `upstream`, with the findings'.
    covers: BTreeSet<Named>,
    pub coverage: Coverage,
}

pub(super) struct Definition {
    pub digest: Digest,
    /// Of every stage and source.
    pub stages: Digest,
    /// After the stage of each seal.
    pub claims: Vec<(StageId, Rc<Claim>)>,
}

/// Works each piece out once.
#[derive(Default)]
pub(crate) struct Definer {
    pieces: HashMap<Point, Rc<Piece>>,
    claims: HashMap<StageId, Rc<Claim>>,
}

fn next_of(layout: &Layout, written: &Written) -> Vec<Point> {
    let after = written.after.iter().map(|named| match *named {
        Named::Stage(stage) if layout.is_seal(stage) => Point::Required(stage),
        other => Point::Whole(other),
    });
    written.reads.iter().copied().map(Point::Whole).chain(after).collect()
}

impl Definer {
    fn piece(&mut self, layout: &Layout, content: &mut dyn Content, point: Point) -> Result<Rc<Piece>> {
        if let Some(piece) = self.pieces.get(&point) {
            return Ok(piece.clone());
        }
        let (mut files, mut source) = (Vec::new(), None);
        let (kind, named, written) = match point {
            Point::Whole(named @ Named::Stage(stage)) => ("stage", named, written::stage(layout, stage)),
            Point::Whole(named @ Named::Source(id)) => ("source", named, written::source(layout, id)),
            Point::Required(stage) => ("required", Named::Stage(stage), written::required(layout, stage)),
        };
        let written = written.map_err(|error| layout.report(error))?;
        match named {
            Named::Stage(stage) => {
                for patterns in written.files.iter().filter(|patterns| !patterns.is_empty()) {
                    files.push((patterns_name(patterns), content.files(layout, stage, patterns)?));
                }
            }
            Named::Source(id) if matches!(layout.sources[id].place, Location::Path { .. }) => {
                source = Some(content.source(layout, id)?);
            }
            Named::Source(_) => {}
        }
        let digest =
            Digest::of(json!([kind, layout.name(named), written.text, files, source]).to_string().as_bytes());
        let piece = Rc::new(Piece { digest, next: next_of(layout, &written), files, source });
        Ok(self.pieces.entry(point).or_insert(piece).clone())
    }

    /// The points that can be reached from `ahead`, those included.
    fn reach(
        &mut self,
        layout: &Layout,
        content: &mut dyn Content,
        mut ahead: Vec<Point>,
    ) -> Result<BTreeSet<Point>> {
        let mut reached = BTreeSet::new();
        while let Some(point) = ahead.pop() {
            if reached.insert(point) {
                ahead.extend(&self.piece(layout, content, point)?.next);
            }
        }
        Ok(reached)
    }

    /// The order of the stages in the manifests makes no difference.
    fn digest(&self, heading: &str, points: &BTreeSet<Point>) -> Digest {
        let digests: BTreeSet<Digest> = points.iter().map(|point| self.pieces[point].digest).collect();
        Digest::of(json!([heading, digests]).to_string().as_bytes())
    }

    pub fn claim(&mut self, layout: &Layout, content: &mut dyn Content, seal: StageId) -> Result<Rc<Claim>> {
        if let Some(claim) = self.claims.get(&seal) {
            return Ok(claim.clone());
        }
        let name = layout.name(Named::Stage(seal)).to_owned();
        let required = self.reach(layout, content, vec![Point::Required(seal)])?;
        let (mut findings, mut all) = (Vec::new(), required.clone());
        for gate in written::gates(layout, seal).map_err(|error| layout.report(error))? {
            if !gate.required {
                let reached = self.reach(layout, content, next_of(layout, &gate.written))?;
                findings.push((
                    gate.name,
                    self.digest(&format!("pipe finding 2\n{}", gate.written.text), &reached),
                ));
                all.extend(reached);
            }
        }
        let digest = self.digest(&format!("pipe claim 2\n{name}"), &required);
        let whole = |points: &BTreeSet<Point>| -> BTreeSet<Named> {
            points
                .iter()
                .filter_map(|point| if let Point::Whole(named) = point { Some(*named) } else { None })
                .collect()
        };
        let (upstream, covers, mut coverage) = (whole(&required), whole(&all), Coverage::default());
        for &named in &covers {
            let (piece, name) = (&self.pieces[&Point::Whole(named)], layout.name(named));
            coverage.sources.extend(piece.source.map(|node| (name.to_owned(), node)));
            if !piece.files.is_empty() {
                coverage.files.insert(name.to_owned(), piece.files.iter().cloned().collect());
            }
        }
        let claim =
            Claim { frozen: FrozenClaim { seal: name, digest, findings }, upstream, covers, coverage };
        Ok(self.claims.entry(seal).or_insert(Rc::new(claim)).clone())
    }

    /// Every stage, and every source that one reads.
    pub(super) fn definition(&mut self, layout: &Layout, content: &mut dyn Content) -> Result<Definition> {
        // A source's default stage is spare once the source is bound elsewhere, and its own sources may be away.
        let defaults = graph::source_stages(Resolver::new(layout, &Expansions::default()));
        let mut ahead = defaults.map_err(|error| layout.report(error))?;
        let mut spare = BTreeSet::new();
        while let Some(stage) = ahead.pop() {
            if spare.insert(stage) {
                let next = &self.piece(layout, content, Point::Whole(Named::Stage(stage)))?.next;
                ahead.extend(next.iter().filter_map(|point| match point {
                    Point::Whole(Named::Stage(stage)) | Point::Required(stage) => Some(*stage),
                    Point::Whole(Named::Source(_)) => None,
                }));
            }
        }
        let whole = |stage| Point::Whole(Named::Stage(stage));
        let others = layout.stages.indices().filter(|stage| !spare.contains(stage)).map(whole).collect();
        let mut points = self.reach(layout, content, others)?;
        points.extend(spare.into_iter().map(whole));
        let mut claims = Vec::new();
        for seal in layout.stages.indices().filter(|stage| layout.is_seal(*stage)) {
            claims.push((seal, self.claim(layout, content, seal)?));
        }
        let stages = self.digest("pipe stages 2", &points);
        let digest = definition_digest(claims.iter().map(|(_, claim)| &claim.frozen), stages);
        Ok(Definition { digest, stages, claims })
    }
}

/// It follows from a freeze's entry, so whoever witnessed the digest can tell that the claims are its own.
pub(crate) fn definition_digest<'a>(claims: impl Iterator<Item = &'a FrozenClaim>, stages: Digest) -> Digest {
    let claims: BTreeSet<String> =
        claims.map(|claim| json!([claim.seal, claim.digest, claim.findings]).to_string()).collect();
    Digest::of(json!(["pipe definition 2", claims, stages]).to_string().as_bytes())
}

impl Claim {
    /// Fails if the claim covers a task's stage, and the task has files that the claim does not.
    pub fn check_files(&self, store: &Store, layout: &Layout, task: &Task, files: &Files) -> Result<()> {
        match layout.find(&task.stage) {
            Some(named @ Named::Stage(stage)) if self.covers.contains(&named) => {
                check_files(store, layout, &mut &self.coverage, stage, task, files)
            }
            _ => Ok(()),
        }
    }
}

/// Fails unless a task's files are those that a definition has for it, or among them if an axis selects them.
pub(super) fn check_files(
    store: &Store,
    layout: &Layout,
    content: &mut dyn Content,
    stage: StageId,
    task: &Task,
    files: &Files,
) -> Result<()> {
    if task.files.is_empty() {
        return Ok(());
    }
    let uncovered = if layout.stages[stage].has_late_values() {
        let patterns = written::selectable_files(layout, stage).map_err(|error| layout.report(error))?;
        let covered =
            if patterns.is_empty() { Files::default() } else { content.files(layout, stage, &patterns)? };
        first_uncovered(store, files, &covered)?
    } else {
        (content.files(layout, stage, &task.files)? != *files).then(|| task.files.join("`, `"))
    };
    let Some(path) = uncovered else { return Ok(()) };
    let error =
        Error::refused(format!("{} reads `{path}`, which the frozen definition does not cover", task.name));
    Err(layout.blame(&task.stage, "files", error.hint("add it, or its folder, to `files`, and freeze again")))
}
