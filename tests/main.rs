//! The whole program, used as people use it. A file for each behaviour.

mod absence;
mod bundles;
mod checkout;
mod claims;
mod commands;
mod crashes;
mod damage;
mod dvc;
mod editor;
mod environments;
mod examples;
mod failures;
mod fixtures;
mod freezing;
mod isolation;
mod keys;
mod language;
mod leftovers;
mod naive;
mod numbers;
#[cfg(feature = "scene")]
mod phase0;
mod printing;
mod project;
mod remotes;
mod replay;
mod report;
mod scheduling;
mod signers;
mod slurm;
mod sources;
mod statistics;
mod surroundings;
mod survival;
mod tampering;
mod unkeyed;
