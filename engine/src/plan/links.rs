//! Resolving references to links.

use super::{INPUTS, Input, Link, Location, Named, Origin, Plan, Step};
use crate::language::{Reference, Scope, quote_cell_value};
use crate::manifest::{Data, Field, Item, ManifestError, Namespace, Span};
use crate::paths::{Globs, escape, file_name, inner, join};

/// What a reference gives.
pub(super) struct Target {
    pub gathered: bool,
    pub items: Vec<Linked>,
}

pub(super) struct Linked {
    pub link: Link,
    file_name: String,
    /// Its cell, where it is one of several.
    label: String,
}

impl Plan<'_> {
    pub(super) fn input(
        &self,
        field: &Field,
        namespace: &Namespace,
        scope: &Scope,
    ) -> Result<Input, ManifestError> {
        let name = field.checked_name(".")?;
        let (from, at) = match &field.item.data {
            Data::Table(_) => (field.item.only(&["from", "at"])?.get("from"), field.item.get("at")),
            _ => (Some(&field.item), None),
        };
        let from = from.ok_or_else(|| field.item.error("this input needs `from`"))?;
        let at = at.map(|at| work_path(at, &at.text(scope)?)).transpose()?;
        let Target { gathered, items } = self.guarded(from, namespace, scope)?;
        let place = |Linked { link, file_name, label }| match &at {
            Some(at) if !gathered => (at.clone(), link),
            Some(at) => (format!("{at}/{}/{file_name}", escape(&label)), link),
            None if gathered => (format!("{INPUTS}/{name}/{}/{file_name}", escape(&label)), link),
            None => ([INPUTS, name, &file_name].join("/"), link),
        };
        Ok(Input { name: name.to_owned(), gathered, items: items.into_iter().map(place).collect() })
    }

    /// The target, where a link that goes round a source to its output must stay clear of its holdout.
    pub(super) fn guarded(
        &self,
        item: &Item,
        namespace: &Namespace,
        scope: &Scope,
    ) -> Result<Target, ManifestError> {
        let mut target = self.target(item, namespace, scope, 0)?;
        for (source, origin, within) in &self.held {
            for link in
                target.items.iter_mut().map(|item| &mut item.link).filter(|link| link.origin == *origin)
            {
                if !link
                    .steps
                    .iter()
                    .any(|step| matches!(step, Step::Without(s) | Step::Only(s) if s == source))
                {
                    let paths = link
                        .steps
                        .iter()
                        .filter_map(|s| if let Step::Path(path) = s { Some(path) } else { None });
                    let path = paths.fold(String::new(), |all, path| join(&all, path));
                    link.steps.insert(0, Step::Clear { source: *source, within: within.clone(), path });
                }
            }
        }
        Ok(target)
    }

    pub(super) fn reference(&self, item: &Item, scope: &Scope) -> Result<Reference, ManifestError> {
        // In brackets a value is one value, whatever it holds.
        let write = |before: &str, value: String| {
            let outside = before.split('"').step_by(2).collect::<String>();
            let in_cell = outside
                .split_once('[')
                .is_some_and(|(head, rest)| !head.contains('/') && !rest.contains(']'));
            if in_cell && outside.contains('=') { quote_cell_value(value) } else { value }
        };
        Reference::parse(&item.render(|template| template.text_with(scope, write))?)
            .map_err(|why| item.error(why))
    }

    pub(super) fn lookup(
        &self,
        name: &str,
        namespace: &Namespace,
        span: Span,
    ) -> Result<usize, ManifestError> {
        let declared = &self.pipeline.declared;
        declared.get_index_of(&[&namespace.prefix, name].concat()).ok_or_else(|| {
            let known = declared.keys().filter_map(|known| known.strip_prefix(&namespace.prefix));
            ManifestError::unknown(span, "stage or source", name, known)
        })
    }

    fn target(
        &self,
        item: &Item,
        namespace: &Namespace,
        scope: &Scope,
        depth: usize,
    ) -> Result<Target, ManifestError> {
        let reference = self.reference(item, scope)?;
        let index = self.lookup(&reference.name, namespace, item.span)?;
        let mut target = match &self.named[index] {
            Named::Source(source) => self.source_target(item, &reference, index, *source, depth)?,
            Named::Stage(cells) => {
                let gathered = reference.cell.len() < cells.axes.len();
                let selected = cells.select(&reference.cell, item.span)?;
                let mut items = Vec::with_capacity(selected.len());
                for cell in selected {
                    let outputs = self.outputs(index, &self.scope(index, cell))?;
                    let names = || outputs.iter().map(|output| &output.name);
                    let Some(name) = &reference.output else {
                        let example = names().next().map(|name| format!("as in `{}.{name}`", reference.name));
                        let error =
                            item.error(format!("`{}` is a stage; name one of its outputs", reference.name));
                        return Err(error.hint(
                            example.unwrap_or_else(|| "it has none; to wait for it, use `after`".to_owned()),
                        ));
                    };
                    let output = outputs.iter().find(|output| output.name == *name);
                    let path = &output
                        .ok_or_else(|| ManifestError::unknown(item.span, "output", name, names()))?
                        .path;
                    let link =
                        Link { origin: Origin::Output(cells.first + cell, name.clone()), steps: Vec::new() };
                    let label = if gathered { cells.label(cell) } else { String::new() };
                    items.push(Linked { link, file_name: file_name(path).to_owned(), label });
                }
                Target { gathered, items }
            }
        };
        for item in target.items.iter_mut().filter(|_| !reference.path.is_empty()) {
            item.link.steps.push(Step::Path(reference.path.clone()));
            item.file_name = file_name(&reference.path).to_owned();
        }
        Ok(target)
    }

    fn source_target(
        &self,
        item: &Item,
        reference: &Reference,
        index: usize,
        number: usize,
        depth: usize,
    ) -> Result<Target, ManifestError> {
        let (source, name) = (&self.sources[number], &reference.name);
        let opens = reference.output.is_some();
        if !reference.cell.is_empty() || reference.output.as_ref().is_some_and(|output| output != "holdout") {
            let error = item.error(format!("`{name}` is a source, which has no cells or outputs"));
            return Err(error.hint(format!("write `{name}`, `{name}/PATH` or `{name}.holdout`")));
        } else if opens && source.holdout.is_empty() {
            return Err(item.error(format!("`{name}` holds nothing out")).hint("give it `holdout` patterns"));
        } else if !opens
            && !reference.path.is_empty()
            && Globs::new(&source.holdout).is_ok_and(|g| g.matches(&reference.path))
        {
            let error = item.error(format!("`{}` is in the holdout of `{name}`", reference.path));
            return Err(error.hint(format!("only `{name}.holdout` reaches it")));
        }
        let whole = |origin, last: Option<&str>| {
            let own = source.name.rsplit(':').next().unwrap_or_default();
            let file_name = last.and_then(inner).unwrap_or_else(|| own.to_owned());
            let linked = Linked { link: Link { origin, steps: Vec::new() }, file_name, label: String::new() };
            Target { gathered: false, items: vec![linked] }
        };
        let mut target = match &source.place {
            Location::Path { path, .. } => {
                let origin = if opens { Origin::Holdout(number) } else { Origin::Source(number) };
                return Ok(whole(origin, path.file_name().and_then(|name| name.to_str())));
            }
            Location::Url { url, .. } => {
                whole(Origin::Source(number), url.split(['?', '#']).next().map(file_name))
            }
            Location::Git { .. } => whole(Origin::Source(number), None),
            Location::Stage => {
                self.behind(index, depth + 1)?.ok_or_else(|| item.error("this source leads nowhere"))?
            }
        };
        for item in target.items.iter_mut().filter(|_| !source.holdout.is_empty()) {
            item.link.steps.push(if opens { Step::Only(number) } else { Step::Without(number) });
        }
        Ok(target)
    }

    /// What a source's reference gives, if it has one: its module's, else its own `stage`.
    pub(super) fn behind(&self, source: usize, depth: usize) -> Result<Option<Target>, ManifestError> {
        let declared = &self.pipeline.declared[source];
        let bound = declared.bound.as_ref().map(|(item, outer)| (item, outer));
        let Some((item, namespace)) =
            bound.or(declared.item.get("stage").map(|item| (item, &declared.namespace)))
        else {
            return Ok(None);
        };
        if depth > 64 {
            return Err(item.error("these sources refer to each other in a cycle"));
        }
        self.target(item, namespace, &Scope::new(vec![("params", namespace.params.clone())]), depth).map(Some)
    }
}

/// A path in the work folder that a manifest may claim.
pub(super) fn work_path(item: &Item, text: &str) -> Result<String, ManifestError> {
    let free = inner(text).filter(|path| !matches!(path.split('/').next(), Some(INPUTS | super::PRIVATE)));
    free.ok_or_else(|| {
        item.error(format!("`{text}` is not a path that a task may use"))
            .hint(format!("give a relative path with no `..`, outside `{INPUTS}`"))
    })
}
