//! The ledger, indexed so that no question about one seal reads all of it.

use crate::Result;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Act, Digest, FrozenClaim, Key, Ledger, Node, Store, Subject};
use std::ops::Range;

/// Lists of entries, each in the order of [`LedgerIndex::rank`].
type Entries<K> = HashMap<K, Vec<Digest>>;

#[derive(Default)]
pub(crate) struct LedgerIndex {
    pub ledger: Ledger,
    places: HashMap<Digest, Place>,
    /// By definition.
    freezes: Entries<Digest>,
    /// The freezes that hold each claim.
    holders: Entries<Digest>,
    /// Where a freeze lists a claim.
    claim_places: HashMap<(Digest, Digest), usize>,
    /// The freezes and retractions of each pipeline.
    by_pipeline: Entries<String>,
    /// Retractions: of a definition, of any with a set of claims, of a seal's basis and of a key's results.
    definitions_retracted: Entries<Digest>,
    claims_retracted: Entries<Vec<Digest>>,
    seals_retracted: Entries<Digest>,
    keys_retracted: Entries<Key>,
    /// For each frozen definition, the retractions of any with the same claims.
    twins_retracted: Entries<Digest>,
    /// Openings.
    by_file: Entries<String>,
    by_source: Entries<String>,
}

/// Where an entry lies among the chains, which may branch where a store was copied.
struct Place {
    depth: usize,
    /// The entries are numbered so that this one starts the range, and the rest of it follow it.
    range: Range<usize>,
}

/// An entry that opened a holdout, or one that is about to.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    pub definition: Digest,
    /// The definition that ran: `definition`, or another with its claims.
    pub running: Digest,
    pub source: &'a str,
    pub maker: Option<&'a str>,
    pub holdout: Digest,
    pub files: &'a [String],
    /// `None` in format 1.
    pub seen: Option<usize>,
}

/// The start of the digest of each file that is not empty, sorted, as an opening lists them.
pub(crate) fn file_names(store: &Store, holdout: &Node) -> Result<Vec<String>> {
    Ok(store.held_files(holdout, None)?.iter().map(short_name).sorted_unstable().collect())
}

pub(super) fn short_name(file: &Node) -> String {
    file.digest.hex()[..16].to_owned()
}

pub(super) fn claim_set(claims: &[FrozenClaim]) -> Vec<Digest> {
    claims.iter().map(|claim| claim.digest).sorted().collect()
}

fn listed<'a, K: std::hash::Hash + Eq + std::borrow::Borrow<Q>, Q: std::hash::Hash + Eq + ?Sized>(
    entries: &'a Entries<K>,
    key: &Q,
) -> &'a [Digest] {
    entries.get(key).map_or(&[], Vec::as_slice)
}

fn places(ledger: &Ledger) -> HashMap<Digest, Place> {
    let followers = ledger.lines().map(|(id, line)| (line.previous, id)).into_group_map();
    let mut ahead: Vec<(Digest, usize)> =
        followers.get(&None).into_iter().flatten().map(|id| (*id, 0)).collect();
    let (mut places, mut order) = (HashMap::<Digest, Place>::default(), Vec::new());
    while let Some((id, depth)) = ahead.pop() {
        places.insert(id, Place { depth, range: order.len()..order.len() + 1 });
        order.push(id);
        ahead.extend(followers.get(&Some(id)).into_iter().flatten().map(|next| (*next, depth + 1)));
    }
    for id in order.iter().rev() {
        let end = places[id].range.end;
        if let Some(before) = ledger.get(*id).and_then(|line| places.get_mut(&line.previous?)) {
            before.range.end = before.range.end.max(end);
        }
    }
    places
}

impl LedgerIndex {
    pub fn new(ledger: Ledger) -> Self {
        let mut index = Self { places: places(&ledger), ..Self::default() };
        for (id, line) in ledger.lines().sorted_by_key(|(id, _)| index.rank(*id)) {
            match &line.act {
                Act::Freeze { definition, claims, .. } => {
                    index.freezes.entry(*definition).or_default().push(id);
                    for (place, claim) in claims.iter().flatten().enumerate() {
                        index.claim_places.insert((id, claim.digest), place);
                        index.holders.entry(claim.digest).or_default().push(id);
                    }
                }
                Act::Open { source, files, .. } => {
                    files.iter().for_each(|file| index.by_file.entry(file.clone()).or_default().push(id));
                    index.by_source.entry(source.clone()).or_default().push(id);
                    continue;
                }
                Act::Retract { subject, .. } => match subject {
                    Subject::Definition(definition) => {
                        index.definitions_retracted.entry(*definition).or_default()
                    }
                    Subject::Seal { basis, .. } => index.seals_retracted.entry(*basis).or_default(),
                    Subject::Result { key, .. } => index.keys_retracted.entry(*key).or_default(),
                }
                .push(id),
            }
            index.by_pipeline.entry(line.pipeline.clone()).or_default().push(id);
        }
        index.ledger = ledger;
        for (definition, entries) in
            index.definitions_retracted.iter().sorted_by_key(|(_, e)| index.rank(e[0]))
        {
            let claims = index.whole().claims(*definition).map(|(_, claims)| claim_set(claims));
            if let Some(claims) = claims.filter(|claims| !claims.is_empty()) {
                index.claims_retracted.entry(claims).or_default().extend(entries);
            }
        }
        for definition in index.freezes.keys().filter(|_| !index.claims_retracted.is_empty()) {
            let claims = index.whole().claims(*definition).map(|(_, claims)| claim_set(claims));
            if let Some(entries) = claims.and_then(|claims| index.claims_retracted.get(&claims)) {
                index.twins_retracted.insert(*definition, entries.clone());
            }
        }
        index
    }

    /// An order that is the same in every store, and that of the chain within one.
    pub fn rank(&self, entry: Digest) -> (usize, Digest) {
        (self.places.get(&entry).map_or(usize::MAX, |place| place.depth), entry)
    }

    /// Whether `later` is `entry`, or comes after it in its chain.
    pub fn follows(&self, later: Option<Digest>, entry: Digest) -> bool {
        let places = later.and_then(|later| self.places.get(&later)).zip(self.places.get(&entry));
        places.is_some_and(|(later, entry)| entry.range.contains(&later.range.start))
    }

    pub fn act(&self, entry: Digest) -> Option<&Act> {
        self.ledger.get(entry).map(|line| &line.act)
    }

    /// A claim, as the freeze at `entry` holds it.
    pub fn frozen_claim(&self, entry: Digest, claim: Digest) -> Option<&FrozenClaim> {
        let Act::Freeze { claims, .. } = self.act(entry)? else { return None };
        claims.as_ref()?.get(*self.claim_places.get(&(entry, claim))?)
    }

    pub fn whole(&self) -> View<'_> {
        View { index: self, ends: None }
    }

    /// Only `entries`, and those before them.
    pub fn up_to(&self, entries: impl Iterator<Item = Digest>) -> View<'_> {
        let ends = entries.filter_map(|entry| self.places.get(&entry)).map(|place| place.range.start);
        View { index: self, ends: Some(ends.sorted_unstable().collect()) }
    }

    /// Every definition that is frozen.
    pub fn definitions(&self) -> impl Iterator<Item = Digest> {
        self.freezes.keys().copied()
    }

    pub fn has_claims(&self) -> bool {
        !self.holders.is_empty()
    }

    /// Whether a definition was frozen in format 1, and so is named by a digest of that format.
    pub fn is_format_1(&self, definition: Digest) -> bool {
        let lacks_claims =
            |entry: &Digest| matches!(self.act(*entry), Some(Act::Freeze { claims: None, .. }));
        listed(&self.freezes, &definition).iter().any(lacks_claims)
    }

    pub fn retracted_definitions(&self) -> impl Iterator<Item = Digest> {
        self.definitions_retracted.keys().copied()
    }

    /// Why a definition was retracted, if it was, or another with the same claims.
    pub fn definition_retraction(&self, definition: Digest) -> Option<&str> {
        let own = self.reason(listed(&self.definitions_retracted, &definition));
        own.or_else(|| self.reason(listed(&self.twins_retracted, &definition)))
    }

    pub fn claims_retraction(&self, claims: &[Digest]) -> Option<&str> {
        self.reason(listed(&self.claims_retracted, claims))
    }

    pub fn seal_retraction(&self, basis: Digest) -> Option<&str> {
        self.reason(listed(&self.seals_retracted, &basis))
    }

    fn reason(&self, retractions: &[Digest]) -> Option<&str> {
        match self.act(*retractions.first()?)? {
            Act::Retract { reason, .. } => Some(reason),
            _ => None,
        }
    }
}

/// The ledger, or the part of it that a seal names. What a seal discloses is the same in both.
pub(crate) struct View<'a> {
    pub index: &'a LedgerIndex,
    /// The numbers of its last entries, sorted.
    ends: Option<Vec<usize>>,
}

impl<'a> View<'a> {
    fn only(&self, entries: &'a [Digest]) -> impl Iterator<Item = Digest> {
        entries.iter().copied().filter(|entry| {
            let (Some(ends), Some(Place { range, .. })) = (&self.ends, self.index.places.get(entry)) else {
                return self.ends.is_none();
            };
            ends.get(ends.partition_point(|end| *end < range.start)).is_some_and(|end| range.contains(end))
        })
    }

    /// The entries that froze a definition.
    pub fn freezes(&self, definition: Digest) -> impl Iterator<Item = Digest> {
        self.only(listed(&self.index.freezes, &definition))
    }

    /// A definition's claims, after the entry that gives them.
    pub fn claims(&self, definition: Digest) -> Option<(Digest, &'a [FrozenClaim])> {
        self.freezes(definition).find_map(|entry| match self.index.act(entry)? {
            Act::Freeze { claims, .. } => Some((entry, claims.as_deref()?)),
            _ => None,
        })
    }

    /// Each freeze that holds a claim: its entry, and its definition.
    pub fn holders(&self, claim: Digest) -> impl Iterator<Item = (Digest, Digest)> {
        self.only(listed(&self.index.holders, &claim)).filter_map(|entry| match self.index.act(entry)? {
            Act::Freeze { definition, .. } => Some((entry, *definition)),
            _ => None,
        })
    }

    /// The freezes and retractions of a pipeline, and the retractions of any result of these keys.
    pub fn concerning(&self, pipeline: &str, keys: impl Iterator<Item = Key>) -> Vec<Digest> {
        let mut entries: Vec<Digest> = self.only(listed(&self.index.by_pipeline, pipeline)).collect();
        if !self.index.keys_retracted.is_empty() {
            entries.extend(keys.flat_map(|key| self.only(listed(&self.index.keys_retracted, &key))));
        }
        entries.into_iter().sorted_by_key(|entry| self.index.rank(*entry)).dedup().collect()
    }

    fn opening(&self, entry: Digest) -> Option<(Digest, Opening<'a>)> {
        let Act::Open { definition, source, holdout, files, maker, running, seen } = self.index.act(entry)?
        else {
            return None;
        };
        let (definition, holdout, maker) = (*definition, *holdout, maker.as_deref());
        let running = running.unwrap_or(definition);
        Some((entry, Opening { definition, running, source, maker, holdout, files, seen: *seen }))
    }

    /// The openings of holdouts by this name, each after its entry.
    pub fn openings(&self, source: &str) -> impl Iterator<Item = (Digest, Opening<'a>)> {
        self.only(listed(&self.index.by_source, source)).filter_map(|entry| self.opening(entry))
    }

    /// Each holdout that a pipeline had opened in the same place before `entry`, with the entry that did.
    /// One edited file cannot be told from new data. Format 1 did not ask.
    pub fn before_in_place(&self, pipeline: &str, entry: Digest, this: &Opening) -> Vec<(Digest, Digest)> {
        let is_before = |(other, opening): &(Digest, Opening)| {
            opening.maker.is_none_or(|maker| Some(maker) == this.maker)
                && self.index.follows(Some(entry), *other)
                && self.index.ledger.get(*other).is_some_and(|line| line.pipeline == pipeline)
        };
        let openings = self.openings(this.source).filter(|_| this.seen.is_some());
        openings.filter(is_before).map(|(entry, opening)| (opening.holdout, entry)).collect()
    }

    pub fn share_a_claim(&self, one: Digest, other: Digest) -> bool {
        let Some(((_, ours), (_, theirs))) = self.claims(one).zip(self.claims(other)) else {
            return one == other;
        };
        let ours: HashSet<Digest> = ours.iter().map(|claim| claim.digest).collect();
        one == other || theirs.iter().any(|claim| ours.contains(&claim.digest))
    }

    /// The openings of the same holdout as one of `these`: with a file in common, or in the same place
    /// for the same claim, whatever became of its files.
    pub fn related(&self, these: &[Opening]) -> Vec<(Digest, Opening<'a>)> {
        let mut entries = HashSet::default();
        for this in these {
            entries.extend(this.files.iter().flat_map(|file| self.only(listed(&self.index.by_file, file))));
            let same_place = self.openings(this.source).filter(|(_, other)| other.maker == this.maker);
            let same_claim =
                same_place.filter(|(_, other)| self.share_a_claim(this.definition, other.definition));
            entries.extend(same_claim.map(|(entry, _)| entry));
        }
        let ranked = entries.into_iter().sorted_by_key(|entry| self.index.rank(*entry));
        ranked.filter_map(|entry| self.opening(entry)).collect()
    }
}

impl Opening<'_> {
    /// Whether both are by one definition: the same one ran, or the frozen one ran after its twin.
    pub fn is_by(&self, running: Digest) -> bool {
        self.running == running || self.definition == running
    }

    /// Whether it is a use of its own after `earlier` openings of the same holdout. One definition may open
    /// several holdouts in one use, but not one holdout twice with different content.
    pub fn is_new_use<'e>(&self, earlier: impl Iterator<Item = &'e Opening<'e>>) -> bool {
        let own: Vec<&Opening> = earlier.filter(|other| other.is_by(self.running)).collect();
        let changed = |other: &&Opening| {
            (other.source, other.maker.or(self.maker)) == (self.source, self.maker)
                && other.holdout != self.holdout
        };
        own.is_empty() || self.seen.is_some() && own.iter().any(changed)
    }

    /// The entry that began each use among related openings.
    pub fn uses(related: &[(Digest, Opening)]) -> Vec<Digest> {
        let earlier = |count: usize| related[..count].iter().map(|(_, opening)| opening);
        let new =
            related.iter().enumerate().filter(|(count, (_, opening))| opening.is_new_use(earlier(*count)));
        new.map(|(_, (entry, _))| *entry).collect()
    }
}
