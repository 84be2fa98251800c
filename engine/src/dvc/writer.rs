//! Writing the manifest, and the list of what differs from DVC.

use super::code::Code;
use super::command::{Command, Setting, Translator, shell_word};
use super::context::{descend, fields};
use super::dependencies::{Graph, Input};
use super::parameters::{File, Parameters, USUAL_FILE};
use super::repository::Selection;
use super::stages::{Reader, Stage};
use super::text::{fresh, is_external, listed, literal, mentions, quoted, quoted_list, stem, string, under};
use super::{Converted, Fallible, needs};
use crate::manifest::Format;
use crate::paths::{file_name, inner, lies_in, overlap, way};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use std::path::Path;

const MACHINE: &str = "access to every CPU, GPU and environment variable: a stage gets one CPU, and only the GPUs and \
                       variables that the manifest names; add any others to its `resources` and `pass_env`";
const RERUNS: &str = "DVC's rule that only listed parameters rerun a stage: here any change to its parameter file \
                      does; to leave out keys that it never reads, list them in its `params_file`";

pub fn convert(selection: Selection) -> Fallible<Converted> {
    let (root, mut reader, mut stages) = (&selection.folder, Reader::new(&selection.folder), Vec::new());
    for (index, file) in selection.files.iter().enumerate() {
        stages.extend(reader.read(file, index == 0)?);
    }
    let Reader { mut parameters, mut left, shown, .. } = reader;
    left.extend(selection.left.iter().cloned());
    let mut translator = Translator { parameters: &mut parameters, style: selection.style };
    let translate = |stage: &Stage| {
        translator.command(stage).map_err(|why| format!("in the stage `{}`: {why}", stage.address()))
    };
    let commands: Vec<Command> = stages.iter().map(translate).try_collect()?;
    let graph = Graph::new(root, &stages, &mut left);
    let is_kept = |path: &&String| graph.outputs.iter().any(|it| overlap(path, &it.path));
    left.extend(shown.iter().filter(|path| !is_kept(path)).map(|path| {
        format!("{path}, which is listed at the top level and is no stage's output; if a stage writes it, add it to \
                 that stage's `outputs`, or it is discarded")
    }));
    let has_gpu = !crate::platform::machine::gpus().is_empty();
    let mut writer = Writer { selection: &selection, parameters, graph, has_gpu, left, on_gpu: Vec::new() };
    writer.note_made_variables();
    stages.iter().for_each(|stage| writer.claim_listed(stage));
    let body = (0..stages.len()).map(|index| writer.stage(index, &stages[index], &commands[index])).join("");
    Ok(writer.finish(&body))
}

struct Writer<'a> {
    selection: &'a Selection,
    parameters: Parameters,
    graph: Graph<'a>,
    /// Whether this machine has one. Without, a stage that asked for one could not run here.
    has_gpu: bool,
    left: Vec<String>,
    /// The stages whose code can use a GPU.
    on_gpu: Vec<String>,
}

impl Writer<'_> {
    fn note_made_variables(&mut self) {
        for path in self.parameters.files.keys().filter(|path| self.graph.maker(path).is_some()) {
            self.left.push(format!(
                "`${{…}}` from {path}, which a stage makes: its values come from the copy in the working tree, \
                 which `pipe run` does not update"
            ));
        }
    }

    /// Makes parameters of the files that a stage lists, so that `--set` reaches them.
    fn claim_listed(&mut self, stage: &Stage) {
        for (path, keys) in &stage.params {
            // Any other file is handed over as it is, and `--set` knows none of its keys.
            let is_plain = !is_external(path) && inner(path).is_some() && self.graph.maker(path).is_none();
            let Some(file) = is_plain.then(|| self.parameters.file(path).ok()).flatten() else { continue };
            for key in keys {
                let steps = key.split('.').map(str::to_owned).collect_vec();
                self.parameters.claim(file.parameter(&steps[0]));
                if descend(&file.values, &steps).is_none() {
                    let stage = stage.address();
                    self.left.push(format!("the parameter `{key}` of `{stage}`, which {path} does not have"));
                }
            }
        }
    }

    fn stage(&mut self, index: usize, stage: &Stage, command: &Command) -> String {
        let (root, name) = (&self.selection.folder, self.graph.names[index].clone());
        let code = Code::of(root, stage, &command.lines, &|path| self.graph.maker(path).is_some());
        self.fix_paths(stage, command);
        let mut deps = stage.reads().chain(&code.files).cloned().collect_vec();
        let usual = under(&stage.folder, USUAL_FILE);
        if mentions(&code.text, USUAL_FILE)
            && root.join(&usual).is_file()
            && self.graph.maker(&usual).is_none()
        {
            deps.push(usual);
        }
        let written = self.written(stage, &code, &deps);
        let declared = self.graph.declare(index, &deps, &written.keys().collect_vec());
        self.left.extend(declared.lost.iter().map(|dep| {
            format!("the dependency {dep} of `{name}`, outside the project; make it a source, or a change to it reruns nothing")
        }));
        self.note_undeclared(index, &code, &deps);

        let mut text = format!("\n# {}\n[stage.{name}]\n", stage.address().replace(char::is_control, " "));
        text.extend(stage.about.iter().map(|about| format!("about = {}\n", quoted(&literal(about)))));
        text += &format!("run = {}\n", quoted(&self.script(stage, command, &code)));
        if !declared.files.is_empty() {
            text += &format!("files = {}\n", quoted_list(&declared.files));
        }
        text.extend(
            written.iter().map(|(path, value)| format!("write.{} = {}\n", quoted(path), quoted(value))),
        );
        let mut taken = IndexSet::new();
        for Input { from, at } in declared.inputs {
            let (input, from) = (fresh(stem(&at), &mut taken), quoted(&literal(&from)));
            text += &format!("inputs.{input} = {{ from = {from}, at = {} }}\n", quoted(&literal(&at)));
        }
        for output in self.graph.outputs.iter().filter(|output| output.stage == index) {
            text += &format!("outputs.{} = {}\n", output.name, quoted(&literal(&output.path)));
        }
        text + &self.machine(&name, stage, &code)
    }

    /// Holds each parameter that names a path to its value. With another, the stage would not be given the file.
    fn fix_paths(&mut self, stage: &Stage, command: &Command) {
        let is_output = |path: &str| self.graph.maker(path).is_some();
        let paths_in = |line: &str| Code::paths_in(&self.selection.folder, stage, line, &is_output);
        let has_neighbours = |path: &String| {
            stage.deps.iter().chain(&stage.outs).any(|folder| folder != path && lies_in(path, folder))
        };
        let named = command.lines.iter().map(|line| paths_in(line)).collect_vec();
        for Setting { parameter, line, changed } in &command.settings {
            if !named[*line].difference(&paths_in(changed)).all(has_neighbours) {
                self.parameters.fix(parameter.clone());
            }
        }
    }

    fn script(&self, stage: &Stage, command: &Command, code: &Code) -> String {
        let mut lines = Vec::new();
        if mentions(&code.text, "DVC_ROOT") {
            let way_up = &self.selection.way_to_root;
            lines.push(format!(
                "export DVC_ROOT=\"$PWD{}{way_up}\"",
                if way_up.is_empty() { "" } else { "/" }
            ));
        }
        if !stage.folder.is_empty() {
            let folder = literal(&shell_word(&stage.folder));
            lines.extend([format!("mkdir -p -- {folder}"), format!("cd -- {folder}")]);
        }
        lines.iter().chain(&command.script).join("\n")
    }

    /// The template of each file of parameters that the stage reads. A copy would not follow `--set`.
    fn written(&mut self, stage: &Stage, code: &Code, deps: &[String]) -> IndexMap<String, String> {
        let mut written = IndexMap::new();
        for (path, file) in &self.parameters.files {
            let is_read = deps.iter().any(|dep| lies_in(path, dep));
            if !is_read || inner(path).is_none() || self.graph.maker(path).is_some() {
                continue;
            }
            let lists =
                stage.params.iter().filter(|(other, _)| other == path).map(|(_, keys)| keys).collect_vec();
            let is_whole = lists.is_empty()
                || lists.iter().any(|keys| keys.is_empty())
                || stage.deps.iter().any(|dep| lies_in(path, dep));
            let mut arguments = string(&file.name);
            if !is_whole {
                let listed_keys = lists.into_iter().flatten().collect_vec();
                let without = self.unread_keys(path, file, &listed_keys, code);
                let is_given_more = fields(Some(&file.values))
                    .any(|(key, _)| !listed_keys.contains(&key) && !without.contains(key));
                self.left.extend(is_given_more.then(|| RERUNS.to_owned()));
                if !without.is_empty() {
                    arguments += &format!(", [{}]", without.iter().map(|key| string(key)).join(", "));
                    self.left.push(format!(
                        "{} in the {path} of `{}`, whose code never names them; if it reads them, remove them from \
                         its `params_file`",
                        listed(&without),
                        stage.address()
                    ));
                }
            }
            written.insert(path.clone(), format!("{{{{ params_file({arguments}) }}}}"));
        }
        written
    }

    /// The top-level keys that belong to other stages, and that this one's code never names. Without them, it
    /// does not rerun whenever another is tuned.
    fn unread_keys(&self, path: &str, file: &File, listed: &[&String], code: &Code) -> Vec<String> {
        let text = file.values.to_string();
        let refers_to_itself = text.contains("${") || text.contains("{{");
        if !code.has_script || refers_to_itself || Format::of(Path::new(path)) != Ok(Format::Yaml) {
            return Vec::new();
        }
        let is_listed =
            |key: &str| listed.iter().any(|listed| *listed == key || listed.starts_with(&format!("{key}.")));
        let is_named = |key: &str| mentions(&code.text, key) || text.contains(&format!(": \"{key}\""));
        let keys = fields(Some(&file.values)).map(|(key, _)| key);
        keys.filter(|key| {
            !is_listed(key) && !is_named(key) && self.parameters.is_claimed(&file.parameter(key))
        })
        .cloned()
        .collect()
    }

    fn note_undeclared(&mut self, index: usize, code: &Code, deps: &[String]) {
        let name = &self.graph.names[index];
        let outputs =
            self.graph.outputs.iter().filter(|output| output.stage == index).map(|output| &output.path);
        let known = deps.iter().chain(outputs).collect_vec();
        let is_known = |path: &&String| known.iter().any(|known| overlap(path, known));
        for path in code.other_paths.iter().filter(|path| !is_known(path)) {
            self.left.push(format!(
                "{path}, which the code of `{name}` names and its `deps` do not; if it reads that, add it to \
                 `inputs` or `files`"
            ));
        }
        self.left.extend(code.environments.iter().map(|folder| {
            format!(
                "the Python environment {folder}, which `{name}` runs from: a change to its packages \
                 reruns nothing; declare its lock file as an `[environment]`, and have the command \
                 call plain `python`"
            )
        }));
        if ["dvc", "dvclive"].iter().any(|package| code.packages.contains(*package))
            || mentions(&code.shell_text, "dvc")
        {
            self.left.push(format!(
                "the DVC repository, which `{name}` calls on; it runs outside of one, so have it read and write plain files"
            ));
        }
        let root = format!("{}/", self.selection.folder.display());
        let mut files = self.parameters.files.iter().filter(|(path, _)| deps.contains(path));
        if code.text.contains(&root) || files.any(|(_, file)| file.values.to_string().contains(&root)) {
            self.left.push(format!(
                "the absolute paths into the project that `{name}` uses; it runs in a folder of its own, so make them relative"
            ));
        }
        if code.packages.contains("dotenv")
            || code.shell_text.split_whitespace().any(|word| file_name(word) == ".env")
        {
            self.left.push(format!(
                "the .env file of `{name}`, since secrets must not be stored; export its variables, and list them in `pass_env`"
            ));
        }
    }

    /// The keys that hand over variables and a GPU.
    fn machine(&mut self, name: &str, stage: &Stage, code: &Code) -> String {
        let (mut text, mut variables) = (String::new(), needs::variables(code));
        if mentions(&code.text, "DVC_STAGE") {
            text += &format!("env.DVC_STAGE = {}\n", quoted(&literal(&stage.address())));
        }
        if !code.python_path.is_empty() {
            let folders = code.python_path.iter().map(|folder| way(&stage.folder, folder));
            let path =
                folders.map(|folder| if folder.is_empty() { ".".to_owned() } else { folder }).join(":");
            text += &format!("env.PYTHONPATH = {}\n", quoted(&literal(&path)));
            variables.shift_remove("PYTHONPATH");
        }
        let pinned = needs::PINNED.into_iter().filter(|pinned| variables.shift_remove(*pinned)).collect_vec();
        if !pinned.is_empty() {
            self.left.push(format!(
                "your own {} for `{name}`, since pipe gives every task fixed values; to choose others, set them \
                 in its `env`",
                listed(pinned)
            ));
        }
        let (settings, logins): (Vec<_>, Vec<_>) = variables.iter().partition(|name| needs::is_setting(name));
        if !logins.is_empty() {
            self.left.push(format!(
                "rerunning `{name}` for a new value of {}, taken for a secret or a login; if one is a setting, \
                 add `printenv NAME` to its `probes`",
                listed(logins)
            ));
        }
        if needs::reads_unnamed_variables(code) {
            self.left.push(format!(
                "the variables that `{name}` reads indirectly, or by computed names; list them in its `pass_env`, and add \
                 `printenv NAME` to its `probes` for each setting"
            ));
        }
        let mut probes = settings.iter().map(|variable| format!("printenv {variable} || true")).collect_vec();
        if stage.is_always_changed {
            probes.push("echo $RANDOM $RANDOM $RANDOM".to_owned());
            self.left.push(format!(
                "`always_changed` of `{name}` as such: a random probe reruns it each time; make the probe print \
                 what really changes"
            ));
        }
        variables.extend(needs::service_variables(code));
        text.extend((!variables.is_empty()).then(|| format!("pass_env = {}\n", quoted_list(&variables))));
        text.extend((!probes.is_empty()).then(|| format!("probes = {}\n", quoted_list(&probes))));
        if needs::uses_gpu(code) {
            text += if self.has_gpu { "resources.gpus = 1\n" } else { "# resources.gpus = 1\n" };
            self.on_gpu.push(name.to_owned());
        }
        text
    }

    fn finish(mut self, body: &str) -> Converted {
        if !self.parameters.fixed.is_empty() {
            self.left.push(format!(
                "later changes to the parameters that name paths or cells, or hold shell code: {}; their values \
                 were written in, so after a change `pipe run` stops until you convert again",
                self.parameters.fixed.iter().join(", ")
            ));
        }
        if !self.has_gpu && !self.on_gpu.is_empty() {
            self.left.push(format!(
                "the GPU of {}, since this machine has none; where there is one, uncomment `resources.gpus`",
                listed(&self.on_gpu)
            ));
        }
        let left = self.left.into_iter().chain([MACHINE.to_owned()]).unique().collect_vec();
        let files = self.selection.files.join(", ").replace(char::is_control, " ");
        let mut text = format!("# Converted from {files}.\n");
        text.extend(
            left.iter().map(|what| format!("# Not carried over: {}.\n", what.replace(char::is_control, " "))),
        );
        text += &self.parameters.to_toml();
        for (path, name) in &self.graph.sources {
            text += &format!("\n[source.{name}]\npath = {}\n", quoted(&literal(path)));
        }
        Converted { manifest: text + body, left }
    }
}
