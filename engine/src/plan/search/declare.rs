//! Reading and checking `[stage.NAME.search]`.

use super::space::{Parameter, parameters};
use super::{OUTPUTS, PREVIOUS, TRIAL};
use crate::language::{Expr, ExprError, Scope, Value, suggest};
use crate::manifest::{Declared, Field, Item, ManifestError};
use crate::plan::axes::{Matrix, paths_read};
use crate::plan::links::params_of;
use crate::plan::settings::is_seal;
use itertools::Itertools;
use pipe_sampler::{Design, Dimension, Method};

const MOST_TRIALS: usize = 100_000;

pub(crate) struct Search {
    pub objective: Objective,
    /// With its version, as in `tpe@1`.
    pub sampler: String,
    pub(super) design: Design,
    /// Beside the design's space.
    pub(super) parameters: Vec<Parameter>,
    pub(super) trials: usize,
    pub(super) halving: Option<Halving>,
}

pub(crate) struct Objective {
    /// `maximize` or `minimize`.
    pub key: &'static str,
    pub text: String,
    pub expr: Expr,
    /// Those that it reads.
    pub outputs: Vec<String>,
}

pub(super) struct Halving {
    pub name: String,
    /// Numbers that rise.
    pub budgets: Vec<Value>,
    pub keep: f64,
    pub carry: Option<String>,
}

impl Search {
    /// `None` for a stage that does not search.
    pub(in crate::plan) fn declare(stage: &Declared, matrix: &Matrix) -> Result<Option<Self>, ManifestError> {
        let Some(Field { item, span, .. }) = stage.item.field("search") else { return Ok(None) };
        if is_seal(stage) {
            return Err(ManifestError::new(*span, "a seal takes no `search`"));
        }
        item.only(&["maximize", "minimize", "space", "trials", "sampler", "seed", "parallel", "halving"])?;
        let scope = params_of(&stage.namespace);
        let space = item.get("space").ok_or_else(|| {
            ManifestError::new(*span, "a search needs a `space`")
                .hint("as in `space = { lr = { log = [1e-4, 1] } }`")
        })?;
        let parameters = parameters(space, &scope)?;
        let (method, sampler) = sampler(item.get("sampler"), &scope)?;
        let count = |key, least| item.get(key).map(|item| item.count(&scope, least)).transpose();
        let design = Design {
            method,
            space: parameters.iter().map(|parameter| parameter.dimension).collect(),
            seed: count("seed", 0)?.unwrap_or(0).into(),
            parallel: count("parallel", 1)?.unwrap_or(4) as usize,
        };
        let trials = match (method, count("trials", 1)?.map(|trials| trials as usize)) {
            (Method::Grid, most) => grid_size(&parameters, space)?.min(most.unwrap_or(usize::MAX)),
            (_, Some(trials)) => trials,
            (_, None) => {
                return Err(ManifestError::new(*span, "a search needs `trials`, unless it is a grid"));
            }
        };
        if trials > MOST_TRIALS {
            let error = item.get("trials").unwrap_or(space).error("this is over the limit of 100,000 trials");
            return Err(error.hint("give a smaller `trials`"));
        }
        let halving = item.get("halving").map(|halving| Halving::declare(halving, &scope)).transpose()?;
        let objective = Objective::declare(item, &scope)?;
        let search = Self { objective, sampler, design, parameters, trials, halving };
        search.check_names(stage, item, matrix)?;
        Ok(Some(search))
    }

    fn check_names(&self, stage: &Declared, item: &Item, matrix: &Matrix) -> Result<(), ManifestError> {
        let taken =
            |table: &str, name: &str, why: &str| match stage.item.get(table).and_then(|t| t.field(name)) {
                Some(field) => Err(ManifestError::new(field.span, format!("`{name}` is {why}"))
                    .hint("give this another name")),
                None => Ok(()),
            };
        taken("matrix", TRIAL, "the axis of the search's trials")?;
        OUTPUTS.iter().try_for_each(|(name, _)| taken("outputs", name, "an output of the search itself"))?;
        let Some((Halving { name, carry, .. }, written)) = self.halving.as_ref().zip(item.get("halving"))
        else {
            return Ok(());
        };
        let others = self.parameters.iter().map(|parameter| parameter.name.as_str()).chain(matrix.names());
        if others.chain([TRIAL]).contains(&name.as_str()) {
            return Err(written
                .error(format!("`{name}` is a parameter or an axis already"))
                .hint("give the budget another name"));
        } else if carry.is_some() && stage.item.get("uses").is_some() {
            return Err(written.error("a built-in takes no `carry`"));
        }
        carry.iter().try_for_each(|_| taken("inputs", PREVIOUS, "the input that `carry` gives"))
    }

    /// Fails if the objective or `carry` names anything but one of the stage's outputs.
    pub(in crate::plan) fn check_outputs(
        &self,
        stage: &Declared,
        outputs: &[&str],
    ) -> Result<(), ManifestError> {
        let span = |key| stage.item.get("search").and_then(|it| it.get(key)).map_or(stage.span, |it| it.span);
        let Objective { key, text, expr, .. } = &self.objective;
        if let Some(path) = expr.paths().iter().find(|path| !outputs.contains(&path.root.as_str())) {
            let error = ExprError::new(&path.at, format!("this stage has no output `{}`", path.root));
            return Err(ManifestError::inside(span(key), text, error.hint(suggest(&path.root, outputs))));
        }
        match self.carry().filter(|carry| !outputs.contains(carry)) {
            Some(carry) => Err(ManifestError::unknown(span("halving"), "output", carry, outputs)),
            None => Ok(()),
        }
    }

    /// A warning for each parameter that no template reads.
    pub(in crate::plan) fn unused(&self, stage: &Declared) -> Vec<ManifestError> {
        let paths = paths_read(stage);
        let is_read = |name: &&str| {
            paths.iter().any(|path| path.root == TRIAL && path.keys.first().is_none_or(|key| key == name))
        };
        let span = stage.item.field("search").map_or(stage.span, |field| field.span);
        let warn = |name| {
            ManifestError::new(span, format!("`{name}` is never used, so it cannot change a trial's work"))
                .hint(format!("read it with `{{{{ trial.{name} }}}}`"))
        };
        self.names().filter(|name| !is_read(name)).map(warn).collect()
    }

    /// Those of a trial's values: the parameters, and then the budget.
    pub(in crate::plan) fn names(&self) -> impl Iterator<Item = &str> {
        let budget = self.halving.iter().map(|halving| halving.name.as_str());
        self.parameters.iter().map(|parameter| parameter.name.as_str()).chain(budget)
    }

    /// The axes that come before the matrix's own.
    pub(in crate::plan) fn axes(&self) -> Vec<(String, Vec<Value>)> {
        let numbers = (0..self.trials).map(|trial| Value::Int(trial as i128)).collect();
        let budgets = self.halving.iter().map(|halving| (halving.name.clone(), halving.budgets.clone()));
        [(TRIAL.to_owned(), numbers)].into_iter().chain(budgets).collect()
    }

    pub(in crate::plan) fn carry(&self) -> Option<&str> {
        self.halving.as_ref()?.carry.as_deref()
    }

    pub(super) fn rungs(&self) -> usize {
        self.halving.as_ref().map_or(1, |halving| halving.budgets.len())
    }
}

fn sampler(item: Option<&Item>, scope: &Scope) -> Result<(Method, String), ManifestError> {
    let written = item.map_or(Ok("tpe".to_owned()), |item| item.text(scope))?;
    let versions = Method::ALL.map(|(method, name, version)| (method, name, format!("{name}@{version}")));
    let found = versions.iter().rfind(|(_, name, pinned)| written == *name || written == *pinned);
    found.map(|(method, _, pinned)| (*method, pinned.clone())).ok_or_else(|| {
        let span = item.expect("the default is known").span;
        ManifestError::unknown(span, "sampler", &written, versions.iter().map(|(_, _, pinned)| pinned))
    })
}

fn grid_size(parameters: &[Parameter], space: &Item) -> Result<usize, ManifestError> {
    parameters.iter().try_fold(1usize, |size, Parameter { name, dimension, .. }| match dimension {
        Dimension::Choice(count) => Ok(size.saturating_mul(*count)),
        _ => Err(space
            .get(name)
            .unwrap_or(space)
            .error("a grid takes only lists")
            .hint("list the values to try")),
    })
}

impl Objective {
    fn declare(search: &Item, scope: &Scope) -> Result<Self, ManifestError> {
        let given = ["maximize", "minimize"].into_iter().filter_map(|key| Some((key, search.get(key)?)));
        let Ok(Some((key, item))) = given.at_most_one() else {
            let error = search.error("a search has exactly one of `maximize` and `minimize`");
            return Err(error.hint("as in `maximize = \"metrics.accuracy\"`"));
        };
        let text = item.text(scope)?;
        let expr = Expr::parse(&text).map_err(|error| ManifestError::inside(item.span, &text, error))?;
        let outputs: Vec<String> = expr.paths().into_iter().map(|path| path.root).unique().collect();
        if outputs.is_empty() {
            return Err(item.error("this objective reads no output").hint("as in `metrics.accuracy`"));
        }
        Ok(Self { key, text, expr, outputs })
    }

    pub(super) fn is_maximized(&self) -> bool {
        self.key == "maximize"
    }
}

impl Halving {
    fn declare(item: &Item, scope: &Scope) -> Result<Self, ManifestError> {
        item.only(&["name", "budgets", "keep", "carry"])?;
        let required = |key| {
            item.get(key).ok_or_else(|| {
                item.error(format!("`halving` needs `{key}`"))
                    .hint("as in `{ name = \"epochs\", budgets = [1, 3, 9], keep = 0.33 }`")
            })
        };
        let (name, budgets, keep) = (required("name")?, required("budgets")?, required("keep")?);
        let name = Field { name: name.text(scope)?, span: name.span, item: name.clone() };
        let rises = |values: &[Value]| {
            let numbers = values.iter().map(|value| value.number().filter(|x| x.is_finite()));
            let from_zero = [Some(0.0)].into_iter().chain(numbers);
            !values.is_empty() && from_zero.tuple_windows().all(|(lower, higher)| lower < higher)
        };
        let budgets = match budgets.value(scope)? {
            Value::List(values) if rises(&values) => values.to_vec(),
            _ => {
                return Err(budgets.error("expected a list of increasing numbers above 0, such as [1, 3, 9]"));
            }
        };
        let share = keep.value(scope)?.number().filter(|share| *share > 0.0 && *share <= 1.0);
        Ok(Self {
            name: name.checked_name("")?.to_owned(),
            budgets,
            keep: share.ok_or_else(|| keep.error("expected a number above 0, and at most 1"))?,
            carry: item.get("carry").map(|carry| carry.text(scope)).transpose()?,
        })
    }

    /// ⌈keep·n⌉, where 0.1 × 30 is 3 though floats make it a little more.
    pub fn kept_of(&self, trials: usize) -> usize {
        (self.keep * trials as f64 * (1.0 - 1e-12)).ceil() as usize
    }
}
