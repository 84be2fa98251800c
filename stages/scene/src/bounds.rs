//! The `bounds` parameter: the box within which a view is judged.

use crate::train::Model;
use pipe_model::Config;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// The least and the greatest corner. It may be given as a model, whose box it then is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bounds(pub [[f64; 3]; 2]);

impl Default for Bounds {
    fn default() -> Self {
        Self(Config::SMALL.bounds)
    }
}

impl Bounds {
    /// A model with this box, which is all of a model that targets depend on.
    pub fn config(self) -> Config {
        Config { bounds: self.0, ..Config::SMALL }
    }
}

impl<'de> Deserialize<'de> for Bounds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bounds = match Value::deserialize(deserializer)? {
            model @ (Value::Object(_) | Value::String(_)) => {
                Self(Model::deserialize(model).map_err(D::Error::custom)?.0.bounds)
            }
            corners => Self(serde_json::from_value(corners).map_err(|_| {
                D::Error::custom(
                    "give the least and the greatest corner, as in [[-3, -2, 0.05], [3, 2, 6.05]]",
                )
            })?),
        };
        bounds.config().check().map_err(|(_, rule)| D::Error::custom(rule))?;
        Ok(bounds)
    }
}

impl JsonSchema for Bounds {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Bounds".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string", "object"] })
    }
}
