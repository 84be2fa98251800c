//! Reading from a result what its plan needs to know. A run and the checker read alike.

use crate::language::{Scope, Value, unsound};
use crate::plan::{Objective, Observed, Stage, Task};
use crate::results::read_whole;
use crate::{Error, Result};
use pipe_store::{Outcome, Store};

pub(crate) fn observe(store: &Store, stage: &Stage, task: &Task, outcome: &Outcome) -> Result<Observed> {
    match stage.search.as_ref().filter(|_| task.trial.is_some()) {
        _ if outcome.failed => Ok(Observed::Failed),
        Some(search) => objective(store, &search.objective, task, outcome),
        None => Ok(Observed::Done),
    }
}

/// A value that is null or not finite is a trial that went badly. One that is missing is a mistake, which the
/// other trials would only repeat.
fn objective(store: &Store, objective: &Objective, task: &Task, outcome: &Outcome) -> Result<Observed> {
    let Objective { text, expr, outputs, .. } = objective;
    let wrong = |why: String| Error::failure(format!("the objective `{text}` has no value: {why}"));
    let mut scope = Scope::default();
    for output in task.outputs.iter().filter(|output| outputs.contains(&output.name)) {
        let absent = || Error::damage(format!("its result has no output `{}`", output.name));
        let value = read_whole(store, &output.path, &outcome.output(&output.name).ok_or_else(absent)?)?;
        scope
            .add(&output.name, value.map_err(|why| wrong(format!("{} cannot be read: {why}", output.path)))?);
    }
    match expr.eval(text, &scope) {
        Ok(value) => {
            let not_a_number = || {
                let error = wrong(format!("it is {}, not a number", value.kind()));
                if matches!(value, Value::List(_)) {
                    error.hint("take its `max(…)`, or its last item with `[-1]`")
                } else {
                    error
                }
            };
            value.number().map(Observed::Objective).ok_or_else(not_a_number)
        }
        Err(error)
            if !error.missing && scope.take_reads().iter().any(|(_, value)| unsound(value).is_some()) =>
        {
            Ok(Observed::Done)
        }
        Err(error) => Err(wrong(error.message).hint(error.help)),
    }
}
