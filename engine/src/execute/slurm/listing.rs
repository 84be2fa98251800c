//! What `squeue` says of a user's jobs, and what that means.

use foldhash::HashMap;
use itertools::Itertools;

/// The reason and the name come last, since they are free text.
pub const FORMAT: &str = "%K|%i|%T|%P|%q|%r|%j";

/// Reasons for waiting that no amount of it cures. `InvalidAccount` and `InvalidQOS` are not among them: the
/// scheduler tests those again on each pass, and 23.11 shows the first for healthy jobs where accounting is off.
const HOPELESS: [&str; 2] = ["DependencyNeverSatisfied", "launch failed"];
/// These describe only the partition and QOS that were tried last. `PartitionNodeLimit` is not among them, since it
/// also stands for nodes that are down.
const HOPELESS_THERE: [&str; 6] =
    ["PartitionTimeLimit", "PartitionConfig", "BadConstraints", "MaxMemPerLimit", "PerJob", "PerNode"];

/// One job as `squeue` lists it.
#[derive(Clone)]
pub struct Listed {
    pub id: String,
    pub state: String,
    pub reason: String,
    /// Whether it may run in one of several partitions, or under one of several QOS.
    has_choice: bool,
}

#[derive(Default)]
struct Rows {
    by_index: HashMap<usize, Listed>,
    /// The part of an array that was cancelled before it started may stay one row, with a range or no index.
    remainder: Option<Listed>,
}

/// By the jobs' name, which is that of their batch.
#[derive(Default)]
pub struct Listing(HashMap<String, Rows>);

impl Listing {
    pub fn parse(text: &str) -> Self {
        let mut listing = Self::default();
        for line in text.lines() {
            let Some((row, name)) = line.trim().rsplit_once('|') else { continue };
            let Some((index, id, state, partitions, qos, reason)) = row.splitn(6, '|').collect_tuple() else {
                continue;
            };
            let listed = Listed {
                id: id.to_owned(),
                state: state.to_owned(),
                reason: reason.to_owned(),
                has_choice: partitions.contains(',') || qos.contains(','),
            };
            let rows = listing.0.entry(name.to_owned()).or_default();
            match index.parse() {
                Ok(index) => rows.by_index.insert(index, listed),
                Err(_) if id.contains('_') || listed.stopped().is_some() => rows.remainder.replace(listed),
                Err(_) => rows.by_index.insert(0, listed),
            };
        }
        listing
    }

    /// The job's own row.
    pub fn job(&self, batch: &str, index: usize) -> Option<&Listed> {
        self.0.get(batch)?.by_index.get(&index)
    }

    pub fn job_or_remainder(&self, batch: &str, index: usize) -> Option<&Listed> {
        self.job(batch, index).or_else(|| self.0.get(batch)?.remainder.as_ref())
    }

    pub fn has_batch(&self, batch: &str) -> bool {
        self.0.contains_key(batch)
    }
}

impl Listed {
    /// Why Slurm ended it, if it did.
    pub fn stopped(&self) -> Option<&'static str> {
        Some(match self.state.as_str() {
            "CANCELLED" | "REVOKED" => "was cancelled",
            "TIMEOUT" | "DEADLINE" => "timed out",
            "NODE_FAIL" | "BOOT_FAIL" => "lost its node",
            "OUT_OF_MEMORY" => "ran out of memory; raise `memory` in `resources`",
            "PREEMPTED" => "was preempted",
            _ => return None,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.stopped().is_some() || matches!(self.state.as_str(), "COMPLETED" | "FAILED" | "SPECIAL_EXIT")
    }

    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    pub fn is_hopeless(&self) -> bool {
        let is_among = |reasons: &[&str]| reasons.iter().any(|reason| self.reason.contains(reason));
        self.is_pending() && (is_among(&HOPELESS) || !self.has_choice && is_among(&HOPELESS_THERE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_that_can_never_start_is_hopeless() {
        let is_hopeless = |partitions: &str, qos: &str, reason: &str| {
            let text = format!("CLUSTER: b\nN/A|7|PENDING|{partitions}|{qos}|{reason}|pipe-x\n");
            Listing::parse(&text).job("pipe-x", 0).unwrap().is_hopeless()
        };
        for reason in ["InvalidAccount", "InvalidQOS", "PartitionNodeLimit", "QOSMaxJobsPerUserLimit", "None"]
        {
            assert!(!is_hopeless("a", "normal", reason), "{reason}");
        }
        for reason in ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "BadConstraints"] {
            assert!(is_hopeless("a", "normal", reason), "{reason}");
            assert!(
                !is_hopeless("a,b", "normal", reason) && !is_hopeless("a", "low,high", reason),
                "{reason}"
            );
        }
        assert!(is_hopeless("a,b", "normal", "DependencyNeverSatisfied"));
    }
}
