//! Random edits to random graphs of stages: what runs, and what it gives.

use crate::project::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashSet;

#[derive(Clone)]
struct Stage {
    /// Earlier stages.
    inputs: Vec<usize>,
    file: usize,
    source: Option<usize>,
    param: usize,
    /// Keeps only the length of what it reads, so that many changes stop here.
    lossy: bool,
}

pub struct World {
    stages: Vec<Stage>,
    /// Three files, three parts of a source, and three parameters.
    pub values: [[u32; 3]; 3],
}

fn stage(random: &mut ChaCha8Rng, index: usize) -> Stage {
    Stage {
        inputs: (0..index).filter(|_| random.random_ratio(2, index as u32 + 2)).collect(),
        file: random.random_range(0..3),
        source: Some(random.random_range(0..5)).filter(|&part| part < 3),
        param: random.random_range(0..3),
        lossy: random.random(),
    }
}

impl World {
    pub fn random(random: &mut ChaCha8Rng, stages: usize) -> Self {
        Self { stages: (0..stages).map(|index| stage(random, index)).collect(), values: [[9; 3]; 3] }
    }

    pub fn write(&self, project: &Project) {
        let mut manifest = format!("params.p = {:?}\nsource.data.path = 'data'\n", self.values[2]);
        for (index, Stage { inputs, file, source, param, lossy }) in self.stages.iter().enumerate() {
            let mut named: Vec<_> =
                inputs.iter().map(|input| (format!("i{input}"), format!("s{input}.out"))).collect();
            named.extend(source.map(|part| ("d".to_owned(), format!("data/{part}"))));
            let paths: String = named.iter().map(|(name, _)| format!(" {{{{ inputs.{name} }}}}")).collect();
            let filter = if *lossy { "wc -c" } else { "cat" };
            manifest += &format!(
                "[stage.s{index}]\nrun = '(echo {index} {{{{ params.p[{param}] }}}}; cat f{file}{paths}) | {filter} > out'\n"
            );
            manifest += &format!("files = ['f{file}']\noutputs.out = 'out'\n");
            manifest.extend(named.iter().map(|(name, from)| format!("inputs.{name} = '{from}'\n")));
        }
        project.write("p.toml", &manifest);
        for index in 0..3 {
            for (path, value) in [
                (format!("f{index}"), self.values[0][index]),
                (format!("data/{index}"), self.values[1][index]),
            ] {
                if !project.has(&path) || project.read(&path) != value.to_string() {
                    project.write(&path, &value.to_string());
                }
            }
        }
    }

    /// What a stage prints and reads, its file second. `None` if an output that it needs is not among these.
    pub fn reads(&self, index: usize, outputs: &[Option<String>]) -> Option<Vec<String>> {
        let Stage { inputs, file, source, param, .. } = &self.stages[index];
        let own = [format!("{index} {}\n", self.values[2][*param]), self.values[0][*file].to_string()];
        let part = source.map(|part| Some(self.values[1][part].to_string()));
        own.map(Some)
            .into_iter()
            .chain(inputs.iter().map(|&input| outputs[input].clone()))
            .chain(part)
            .collect()
    }

    pub fn output(&self, index: usize, read: &[String]) -> String {
        if self.stages[index].lossy { format!("{}\n", read.concat().len()) } else { read.concat() }
    }

    pub fn edit_file_of(&mut self, index: usize, value: u32) {
        self.values[0][self.stages[index].file] = value;
    }

    /// A stage, and all that it needs.
    pub fn upstream(&self, index: usize) -> Vec<usize> {
        self.stages[index].inputs.iter().flat_map(|&input| self.upstream(input)).chain([index]).collect()
    }

    /// Each stage's output, and the stages that have never seen their present inputs.
    pub fn expect(&self, seen: &mut HashSet<String>) -> (Vec<String>, Vec<String>) {
        let (mut outputs, mut due) = (Vec::new(), Vec::new());
        for (index, Stage { inputs, file, source, lossy, .. }) in self.stages.iter().enumerate() {
            let read = self.reads(index, &outputs).expect("a stage reads only earlier ones");
            due.extend(
                seen.insert(format!("{:?}", (&read, inputs, file, source, lossy)))
                    .then(|| format!("s{index}")),
            );
            outputs.push(Some(self.output(index, &read)));
        }
        (outputs.into_iter().flatten().collect(), due)
    }
}

#[test]
fn nothing_is_stale_and_nothing_runs_needlessly() {
    for seed in 0..4 {
        let (mut random, project, mut seen) =
            (ChaCha8Rng::seed_from_u64(seed), Project::empty(), HashSet::new());
        let mut world = World::random(&mut random, 7);
        for round in 0..20 {
            world.write(&project);
            let (outputs, due) = world.expect(&mut seen);
            assert_eq!(project.pipe("check p.toml").code, if due.is_empty() { 0 } else { 6 });
            assert_eq!(project.ran(""), due, "seed {seed}, round {round}");
            outputs.iter().enumerate().for_each(|(index, output)| {
                assert_eq!(&project.read(&format!("outputs/p/s{index}/out")), output)
            });
            match (random.random_range(0..6), random.random_range(0..7)) {
                (kind @ 0..3, which) => world.values[kind][which % 3] = random.random_range(7..12),
                (3, index) => world.stages[index] = stage(&mut random, index),
                (4, index) => drop(
                    project.sh(&format!("echo spoilt > outputs/p/s{index}/out; rm -rf .pipe/cache")).ok(),
                ),
                _ => drop(project.pipe("gc").ok()),
            }
        }
    }
}
