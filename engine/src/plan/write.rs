//! A stage's `write`: the text of each file that is generated for a task.

use super::links::work_path;
use crate::language::{PARAMS_FILE, Scope, Value};
use crate::manifest::{Data, Field, Item, ManifestError, Namespace, ParamsFile};
use crate::yaml::{self, Node};
use itertools::Itertools;

/// Gives the file's path and text.
pub(super) fn file(
    Field { name, span, item }: &Field,
    files: &[ParamsFile],
    scope: &Scope,
) -> Result<(String, String), ManifestError> {
    let path = work_path(&Item { span: *span, data: Data::Table(Vec::new()) }, name)?;
    if item.raw().is_ok()
        && let Some(arguments) = item.render(|template| template.arguments_of(PARAMS_FILE, scope))?
    {
        return Ok((path, params_file(item, &arguments, files, scope)?));
    }
    let node = node(item, files, scope)?;
    let text = match (node.value(), extension(&path).as_str()) {
        (Value::Text(text), _) => Ok(text),
        (value, "json") => Ok(format!("{value}\n")),
        (_, "yaml" | "yml") => Ok(yaml::write(&node)),
        // These formats have no null, so what is not sound is an error in them.
        (_, "toml") => toml::to_string(&item.value(scope)?)
            .map_err(|error| format!("this cannot be written as TOML: {error}")),
        _ => item
            .value(scope)?
            .scalar()
            .ok_or_else(|| "for a table or list, the name must end in .json, .yaml or .toml".to_owned()),
    };
    Ok((path, text.map_err(|message| item.error(message))?))
}

fn extension(path: &str) -> String {
    path.rsplit('.').next().unwrap_or_default().to_lowercase()
}

/// What a file takes from `params_from` besides values, for a definition: to a script, `no` is not `"no"`.
pub(super) fn spellings(field: &Field, namespace: &Namespace) -> Result<Vec<String>, ManifestError> {
    let (files, scope) = (&namespace.params_files, super::links::params_of(namespace));
    let (mut strings, mut found) = (Vec::new(), Vec::new());
    field.item.strings(&mut |item, _| strings.push(item));
    for item in strings {
        if item.render(|template| Ok(template.paths()))?.iter().any(|path| path.root == PARAMS_FILE) {
            found.extend(files.iter().map(|file| file.text.clone()));
        } else if matches!(extension(&field.name).as_str(), "yaml" | "yml") {
            found.extend(item.render(|template| {
                let Some((keys, value)) = template.parameter(&scope)? else { return Ok(None) };
                let spelled = yaml::write(&ParamsFile::spelled(files, &keys, &value));
                Ok((spelled != yaml::write(&Node::of(&value))).then_some(spelled))
            })?);
        }
    }
    Ok(found)
}

/// A parameter that is named outright may be null or infinite, and keeps its file's spelling.
fn node(item: &Item, files: &[ParamsFile], scope: &Scope) -> Result<Node, ManifestError> {
    Ok(match &item.data {
        Data::List(items) => Node::List(items.iter().map(|item| node(item, files, scope)).try_collect()?),
        Data::Table(fields) => {
            let entries = fields.iter().map(|f| Ok((f.name.clone(), node(&f.item, files, scope)?)));
            Node::table(entries.collect::<Result<Vec<_>, ManifestError>>()?)
        }
        Data::Scalar(Value::Text(_)) => item.render(|template| {
            Ok(match template.parameter(scope)? {
                Some((keys, value)) => ParamsFile::spelled(files, &keys, &value),
                None => Node::of(&template.value(scope)?),
            })
        })?,
        Data::Scalar(value) => Node::of(value),
    })
}

fn params_file(
    item: &Item,
    arguments: &[Value],
    files: &[ParamsFile],
    scope: &Scope,
) -> Result<String, ManifestError> {
    let wrong =
        || item.error(format!("`{PARAMS_FILE}` takes a file's name, then a list of keys to leave out"));
    let (name, without) = match arguments {
        [Value::Text(name)] => (name, Vec::new()),
        [Value::Text(name), Value::List(keys)] => {
            (name, keys.iter().map(Value::scalar).collect::<Option<_>>().ok_or_else(wrong)?)
        }
        _ => return Err(wrong()),
    };
    let file = ParamsFile::find(files, name).map_err(|(message, help)| item.error(message).hint(help))?;
    file.render(&without, |path, value| scope.note_read(path, value)).map_err(|message| item.error(message))
}
