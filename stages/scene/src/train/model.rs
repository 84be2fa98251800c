//! The `model` parameter: a preset or another model, and any fields to change.

use pipe_model::Config;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// It serialises with every field filled in, so two spellings of one model share a key.
#[derive(Serialize)]
pub struct Model(pub Config);

impl Default for Model {
    fn default() -> Self {
        Self(Config::SMALL)
    }
}

impl<'de> Deserialize<'de> for Model {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (preset, changes) = match Value::deserialize(deserializer)? {
            Value::Object(mut changes) => (changes.shift_remove("preset").unwrap_or("small".into()), changes),
            preset => (preset, Default::default()),
        };
        let mut config = match preset.as_str() {
            None if preset.is_object() => {
                serde_json::json!(Self::deserialize(preset).map_err(D::Error::custom)?)
            }
            Some("small") => serde_json::json!(Config::SMALL),
            Some("tiny") => {
                serde_json::json!(Config { grid: [12, 8, 12], volume_blocks: 1, ..Config::SMALL })
            }
            Some("full") => serde_json::json!(Config::FULL),
            _ => {
                return Err(D::Error::custom(format!(
                    "there is no preset {preset}; use \"tiny\", \"small\" or \"full\""
                )));
            }
        };
        changes.into_iter().for_each(|(field, value)| config[field] = value);
        serde_path_to_error::deserialize(config).map(Self).map_err(D::Error::custom)
    }
}

impl JsonSchema for Model {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Model".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "object"] })
    }
}
