//! Merging parameters: `params_from`, `[params]`, a profile, a module's `params`, then `--set`.

use super::{Data, Field, Item, ManifestError, Span};
use crate::language::{Expr, Scope, TOO_LARGE, Table, Value, suggest};
use indexmap::IndexMap;
use std::sync::Arc;

/// A table that several manifests write to, each leaf with the place that wrote it.
#[derive(Default)]
pub(super) struct Merged(IndexMap<String, Written>);

struct Written {
    span: Span,
    manifest: u32,
    value: Branch,
}

enum Branch {
    Leaf(Value),
    Table(Merged),
}

impl Branch {
    fn to_value(&self) -> Value {
        match self {
            Self::Leaf(value) => value.clone(),
            Self::Table(table) => Value::table(table.values()),
        }
    }
}

impl Merged {
    /// Adds `manifest`'s fields. `overrides` says whether it may override another manifest's.
    pub fn add(
        &mut self,
        fields: &[Field],
        manifest: u32,
        overrides: &dyn Fn(u32) -> bool,
    ) -> Result<(), ManifestError> {
        for Field { name, span, item } in fields {
            let value = match (self.0.get_mut(name), &item.data) {
                (Some(Written { value: Branch::Table(table), .. }), Data::Table(fields)) => {
                    table.add(fields, manifest, overrides)?;
                    continue;
                }
                (Some(first), _) if !overrides(first.manifest) => {
                    let error = ManifestError::twice("parameter", name, *span, first.span);
                    return Err(error.hint("only a manifest that includes the other may override its values"));
                }
                (_, Data::Table(fields)) => {
                    let mut table = Self::default();
                    table.add(fields, manifest, overrides)?;
                    Branch::Table(table)
                }
                _ => Branch::Leaf(item.literal()),
            };
            self.0.insert(name.clone(), Written { span: *span, manifest, value });
        }
        Ok(())
    }

    pub fn values(&self) -> Table {
        self.0.iter().map(|(name, written)| (name.clone(), written.value.to_value())).collect()
    }

    /// Lays these over their defaults, leaf by leaf. A table that is empty by default takes any key.
    pub fn apply(&self, defaults: &mut Table) -> Result<(), ManifestError> {
        if defaults.is_empty() {
            *defaults = self.values();
            return Ok(());
        }
        self.apply_known(defaults)
    }

    pub fn apply_known(&self, defaults: &mut Table) -> Result<(), ManifestError> {
        for (name, Written { span, value, .. }) in &self.0 {
            let Some(default) = defaults.get_mut(name) else {
                return Err(ManifestError::unknown(*span, "parameter", name, defaults.keys()));
            };
            match (default, value) {
                (Value::Table(defaults), Branch::Table(table)) => table.apply(Arc::make_mut(defaults))?,
                (default, value) => {
                    *default = conform(name, default, value.to_value())
                        .map_err(|message| ManifestError::new(*span, message))?;
                }
            }
        }
        Ok(())
    }
}

/// `value`, in the type of its default. A float may stand for an integer, as in `weight_decay = 0`.
fn conform(name: &str, default: &Value, value: Value) -> Result<Value, String> {
    match (default, value) {
        (Value::Float(_), Value::Int(n)) if n as f64 as i128 == n => Ok(Value::Float(n as f64)),
        (Value::Float(_), Value::Int(n)) => Err(format!(
            "`{name}` is a float by default, and a float would round {n}; make the default an integer"
        )),
        (Value::Int(_), value @ Value::Float(_)) => Ok(value),
        (_, value) if *default == Value::Null || default.kind() == value.kind() => Ok(value),
        (_, value) => {
            Err(format!("`{name}` is {} by default, but {value} is {}", default.kind(), value.kind()))
        }
    }
}

/// Applies one `--set`.
pub(super) fn set(params: &mut Table, name: &str, typed: &str) -> Result<(), ManifestError> {
    let error = |message: String| ManifestError::unplaced(format!("--set {name}={typed}: {message}"));
    let (mut table, mut rest) = (params, name);
    while let Some((key, deeper)) = rest.split_once('.').filter(|_| !table.contains_key(rest)) {
        let help = suggest(key, table.keys());
        let Some(Value::Table(inner)) = table.get_mut(key) else {
            return Err(error(format!("there is no table of parameters `{key}`")).hint(help));
        };
        (table, rest) = (Arc::make_mut(inner), deeper);
    }
    let Some(default) = table.get_mut(rest) else {
        let whole = if rest == name { "" } else { "; to add a key, set its table whole" };
        return Err(error(format!("unknown parameter `{rest}`{whole}")).hint(suggest(rest, table.keys())));
    };
    let parsed =
        Item::parse(0, &format!("value = {typed}")).ok().filter(|table| table.only(&["value"]).is_ok());
    let digits = typed.trim().trim_start_matches(['-', '+']);
    let is_integer = digits.starts_with(|c| c != '0') && digits.bytes().all(|byte| byte.is_ascii_digit());
    let value = match (&*default, parsed.as_ref().and_then(|table| table.get("value"))) {
        (Value::Text(_), _) | (Value::Null, None) => Value::Text(typed.to_owned()),
        (_, None) if is_integer => return Err(error(TOO_LARGE.to_owned())),
        (_, Some(item)) => item.literal(),
        (_, None) => return Err(error(format!("expected {}, written as in TOML", default.kind()))),
    };
    *default = conform(name, default, value).map_err(error)?;
    Ok(())
}

/// Puts a seal's parameters in the place of their defaults, as far as `--set` could have.
pub(super) fn replace(params: &mut Table, sealed: &Value) -> Result<(), ManifestError> {
    let error =
        |why: String| ManifestError::unplaced(format!("the parameters do not fit the manifests: {why}"));
    let Value::Table(sealed) = sealed else { return Err(error("they are not a table".to_owned())) };
    if !sealed.keys().eq(params.keys()) {
        return Err(error("their names differ".to_owned()));
    }
    for (name, default) in params.iter_mut() {
        *default = conform(name, default, sealed[name].clone()).map_err(error)?;
    }
    Ok(())
}

/// One entry of `assert`.
pub(super) fn check_assertion(item: &Item, params: &Value) -> Result<(), ManifestError> {
    let (text, scope) = (item.raw()?, Scope::new(vec![("params", params.clone())]));
    let inside = |error| ManifestError::inside(item.span, text, error);
    let help = "the manifest was written for other values; edit it, convert again if it came from DVC, or undo the change";
    match Expr::parse(text).map_err(inside)?.eval(text, &scope).map_err(|error| inside(error).hint(help))? {
        Value::Bool(true) => Ok(()),
        Value::Bool(false) => Err(item.error(format!("the parameters do not meet `{text}`")).hint(help)),
        other => Err(item.expected("true or false", &other)),
    }
}
