//! Random edits, acceptances and retractions on random graphs. Most acceptances here are false, so stale bytes
//! abound. `check` must never pass on them, and another store must never come by them.

use super::reruns::World;
use crate::project::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeSet, HashMap};

const STAGES: usize = 4;

/// All that a stage reads, which stands for its key. The second item is its file.
type Key = Vec<String>;

#[derive(Clone)]
struct Stored {
    output: String,
    /// Its own number, after those of the results that it was accepted from.
    lineage: Vec<usize>,
    is_retracted: bool,
}

#[derive(Default)]
struct Model {
    results: HashMap<Key, Stored>,
    made: usize,
    /// By stage, the key that it last had a result with.
    last: HashMap<usize, Key>,
}

impl Model {
    fn result(&self, key: &Key) -> Option<&Stored> {
        self.results.get(key).filter(|result| !result.is_retracted)
    }

    /// Each stage's key, where all that it reads has a result.
    fn keys(&self, world: &World) -> Vec<Option<Key>> {
        let (mut keys, mut outputs) = (Vec::new(), Vec::new());
        for stage in 0..STAGES {
            let key = world.reads(stage, &outputs);
            outputs.push(key.as_ref().and_then(|key| self.result(key)).map(|result| result.output.clone()));
            keys.push(key);
        }
        keys
    }

    fn add(&mut self, key: Key, output: String, mut lineage: Vec<usize>) {
        self.made += 1;
        lineage.push(self.made);
        self.results.insert(key, Stored { output, lineage, is_retracted: false });
    }

    /// Gives the stages that run.
    fn run(&mut self, world: &World) -> Vec<String> {
        let mut ran = Vec::new();
        for stage in 0..STAGES {
            let key = self.keys(world).remove(stage).expect("the earlier stages have run");
            if self.result(&key).is_none() {
                self.add(key.clone(), world.output(stage, &key), Vec::new());
                ran.push(format!("s{stage}"));
            }
            self.last.insert(stage, key);
        }
        ran
    }

    fn accept(&mut self, world: &World, stage: usize) -> &'static str {
        let keys = self.keys(world);
        let Some(key) = &keys[stage] else { return "refused: it waits" };
        if self.result(key).is_some() {
            return "nothing to accept";
        } else if self.results.contains_key(key) {
            return "refused: it had a result";
        }
        let last = &self.last[&stage];
        let Some(taken) = self.result(last).cloned() else { return "refused: retracted" };
        if (&last[0], &last[2..]) != (&key[0], &key[2..]) {
            return "refused: more than files";
        }
        self.add(key.clone(), taken.output, taken.lineage);
        for met in world.upstream(stage) {
            self.last.insert(met, keys[met].clone().expect("it has a result"));
        }
        "accepted"
    }

    fn retract(&mut self, key: &Key) {
        let number = *self.results[key].lineage.last().unwrap();
        self.results.values_mut().for_each(|result| result.is_retracted |= result.lineage.contains(&number));
    }
}

fn outputs(project: &Project, folder: &str) -> Vec<String> {
    (0..STAGES).map(|stage| project.read(&format!("{folder}/p/s{stage}/out"))).collect()
}

/// Gives the outcomes that it reached.
fn history(seed: u64) -> BTreeSet<&'static str> {
    let (mut random, project) =
        (ChaCha8Rng::seed_from_u64(seed), Project::empty().with("PIPE_ISOLATION", "none"));
    let (mut world, mut model, mut reached) =
        (World::random(&mut random, STAGES), Model::default(), BTreeSet::new());
    world.write(&project);
    assert_eq!(project.ran(""), model.run(&world));
    for step in 0..40 {
        let (at, stage) = (format!("seed {seed}, step {step}"), random.random_range(0..STAGES));
        let truth = world.expect(&mut Default::default()).0;
        match random.random_range(0..12) {
            0..3 => world.values[0][stage % 3] = random.random_range(8..12),
            3 => world.values[random.random_range(1..3)][stage % 3] = random.random_range(8..12),
            4..8 => {
                if random.random() {
                    world.edit_file_of(stage, random.random_range(8..12));
                    world.write(&project);
                }
                let outcome = model.accept(&world, stage);
                let done = project.pipe(&format!("accept p.toml s{stage} --reason r"));
                assert_eq!(done.code, if outcome.starts_with("refused") { 4 } else { 0 }, "{at}: {outcome}");
                reached.insert(outcome);
            }
            8 | 9 => {
                let Some(key) = model.keys(&world).remove(stage).filter(|key| model.result(key).is_some())
                else {
                    continue;
                };
                let id = project.pipe("status p.toml --json").ok().json()["tasks"][stage]["key"].take();
                project.pipe(&format!("retract {} --reason r", text(&id))).ok();
                model.retract(&key);
            }
            _ => {
                assert_eq!(project.ran(""), model.run(&world), "{at}");
                let given =
                    model.keys(&world).into_iter().map(|key| model.results[&key.unwrap()].output.clone());
                assert_eq!(outputs(&project, "outputs"), given.collect::<Vec<_>>(), "{at}");
                if outputs(&project, "outputs") != truth {
                    reached.insert("stale bytes");
                    project.pipe("check p.toml").exits(6);
                    let other = format!("--store $OUTSIDE/{step}");
                    let share =
                        format!("pipe push; pipe pull {other}; pipe run p.toml {other} --outputs theirs");
                    project.sh(&format!("export PIPE_REMOTE=$OUTSIDE/remote; {share}")).ok();
                    assert_eq!(outputs(&project, "theirs"), truth, "{at}");
                }
            }
        }
        world.write(&project);
        let is_real = |key: &Option<Key>| {
            key.as_ref().and_then(|key| model.result(key)).is_some_and(|it| it.lineage.len() == 1)
        };
        let passes = model.keys(&world).iter().all(is_real);
        assert_eq!(project.pipe("check p.toml").code, if passes { 0 } else { 6 }, "{at}");
    }
    reached
}

#[test]
fn no_acceptance_passes_a_check_or_reaches_another_store() {
    let mut missed = BTreeSet::from([
        "accepted",
        "stale bytes",
        "refused: it waits",
        "refused: it had a result",
        "refused: retracted",
        "refused: more than files",
    ]);
    for seed in 0.. {
        missed = &missed - &history(seed);
        if seed >= 1 && missed.is_empty() {
            break;
        }
        assert!(seed < 20, "no history reached {missed:?}");
    }
}
