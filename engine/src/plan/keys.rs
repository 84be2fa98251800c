//! The keys of a stage, and how each enters a frozen definition.

/// How a key enters a definition. What it does to a task's key is decided in `bind::parts`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Defines {
    /// It says only how to run the stage, so correcting it costs no freeze and no holdout.
    Nothing,
    /// Its text, and the parameters that the text reads.
    Text,
    /// As `Text`, and the version of the built-in.
    Builtin,
    /// As `Text`, and the version of the sampler.
    Search,
    /// As `Text`, and the content of every file that it could select.
    Files,
    /// As `Text`, and every stage and source that it could refer to.
    References,
    /// As `Text`, and all that each environment which it could name would install.
    Environment,
}

pub(crate) struct StageKey {
    pub name: &'static str,
    pub defines: Defines,
}

const fn key(name: &'static str, defines: Defines) -> StageKey {
    StageKey { name, defines }
}

impl StageKey {
    /// A manifest may use no other key, so none can be added without its place in a definition.
    pub const ALL: &[Self] = &[
        key("run", Defines::Text),
        key("uses", Defines::Builtin),
        key("with", Defines::Text),
        key("inputs", Defines::References),
        key("outputs", Defines::Text),
        key("files", Defines::Files),
        key("matrix", Defines::References),
        key("search", Defines::Search),
        key("env", Defines::Text),
        key("pass_env", Defines::Nothing),
        key("write", Defines::Text),
        key("probes", Defines::Text),
        key("environment", Defines::Environment),
        key("unkeyed", Defines::Text),
        key("after", Defines::References),
        key("resources", Defines::Nothing),
        key("replay", Defines::Text),
        key("timeout", Defines::Nothing),
        key("retries", Defines::Nothing),
        key("may_fail", Defines::Text),
        key("sandbox", Defines::Text),
        key("about", Defines::Nothing),
        key("gates", Defines::Text),
        key("notes", Defines::Text),
    ];

    pub const NAMES: [&str; Self::ALL.len()] = {
        let (mut names, mut index) = ([""; Self::ALL.len()], 0);
        while index < names.len() {
            names[index] = Self::ALL[index].name;
            index += 1;
        }
        names
    };
}
