//! Isolation where namespaces are forbidden.
//!
//! Landlock only grants. So to forbid a path, this grants all that lies beside it and beside each
//! folder above it. Those folders themselves can then be neither listed nor written.

use landlock::{ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd};
use landlock::{Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

/// The first version that can stop a truncation. Older kernels enforce what they can.
const VERSION: ABI = ABI::V3;

pub(super) struct Rules(RulesetCreated);

impl Rules {
    /// Grants everything but the `forbidden` real paths.
    pub fn all_but(forbidden: &[PathBuf]) -> io::Result<Self> {
        let first = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(ABI::V1));
        let all = first.and_then(|rules| {
            rules.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(VERSION))
        });
        let mut rules = Self(all.and_then(Ruleset::create).map_err(io::Error::other)?);
        let is_forbidden = |path: &Path| forbidden.iter().any(|root| path.starts_with(root));
        let above: BTreeSet<&Path> =
            forbidden.iter().flat_map(|path| path.ancestors()).filter(|p| !is_forbidden(p)).collect();
        for entry in above.iter().flat_map(|folder| folder.read_dir()).flatten().flatten() {
            let path = entry.path();
            // A link counts as what it leads to.
            if !above.contains(&*path) && !is_forbidden(&path) && !path.is_symlink() {
                rules.write(&path)?;
            }
        }
        Ok(rules)
    }

    pub fn write(&mut self, path: &Path) -> io::Result<()> {
        self.grant(path, AccessFs::from_all(VERSION))
    }

    pub fn read(&mut self, path: &Path) -> io::Result<()> {
        self.grant(path, AccessFs::from_read(VERSION))
    }

    fn grant(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        // What has gone, or is closed to this user, needs no rule.
        let Ok(opened) = PathFd::new(path) else { return Ok(()) };
        (&mut self.0).add_rule(PathBeneath::new(opened, access)).map(drop).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<OwnedFd> {
        Option::from(self.0).ok_or_else(|| io::Error::other("this kernel has no Landlock"))
    }
}
