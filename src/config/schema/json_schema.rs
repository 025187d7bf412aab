//! Derives the JSON Schema of a settings file, and checks that the shipped copy is the same.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::{SectionKeys, SettingType};
use crate::config::settings_file::SettingsFile;

/// Text with a `${VAR}` in it may stand for any value, since it is only checked once it is expanded.
const VARIABLE_PATTERN: &str = r"\$\{";
/// Keys such as `$schema` and `//` are ignored in every section.
const IGNORED_KEY_PATTERN: &str = "^[$/]";

/// The schema that `assets/settings.schema.json` holds.
///
/// `schemars` derives the descriptions and the defaults from the sections' structs. The keys and the values that they
/// take are then narrowed to what the validator accepts, which a Rust type such as `u32` does not say.
fn derive_schema() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let derived = generator.into_root_schema_for::<SettingsFile>().to_value();
    let mut schema = json!({"$schema": derived["$schema"], "title": "deepthink-tui settings"});
    extend(&mut schema, section_schema(SettingsFile::keys, &derived));
    schema
}

fn section_schema(keys: SectionKeys, derived: &Value) -> Value {
    let mut properties = Map::new();
    for setting in keys() {
        let property = property_schema(&setting.setting_type, &derived["properties"][setting.key]);
        properties.insert(setting.key.to_owned(), property);
    }
    json!({
        "type": "object",
        "properties": properties,
        "patternProperties": {IGNORED_KEY_PATTERN: {}},
        "additionalProperties": false,
    })
}

fn property_schema(setting_type: &SettingType, derived: &Value) -> Value {
    let mut schema = json!({});
    if let Some(description) = derived["description"].as_str() {
        // A doc comment's line breaks are only there for the width of the source.
        schema["description"] = description.replace('\n', " ").into();
    }
    if !derived["default"].is_null() {
        schema["default"] = derived["default"].clone();
    }
    extend(&mut schema, value_schema(setting_type, derived));
    schema
}

fn value_schema(setting_type: &SettingType, derived: &Value) -> Value {
    let or_variable = |schema: Value| json!({"anyOf": [schema, {"type": "string", "pattern": VARIABLE_PATTERN}]});
    match setting_type {
        SettingType::Section(keys) => section_schema(*keys, derived),
        SettingType::SectionMap(keys) => {
            json!({"type": "object", "additionalProperties": section_schema(*keys, &derived["additionalProperties"])})
        }
        SettingType::SectionOrText(keys) => json!({"anyOf": [section_schema(*keys, derived), {"type": "string"}]}),
        SettingType::List(item_type) => {
            let item = value_schema(item_type, &derived["items"]);
            json!({"anyOf": [{"type": "array", "items": item}, item]})
        }
        SettingType::Text | SettingType::ShellCommand | SettingType::ValidatedText(..) => json!({"type": "string"}),
        SettingType::Headers => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        SettingType::RequestBody => json!({"type": "object"}),
        SettingType::OneOf(names) => or_variable(json!({"enum": names})),
        SettingType::OneOfComputed(names) => or_variable(json!({"enum": names()})),
        SettingType::Integer(range) => {
            or_variable(json!({"type": "integer", "minimum": range.start(), "maximum": range.end()}))
        }
        SettingType::Number(range) => {
            or_variable(json!({"type": "number", "minimum": range.start(), "maximum": range.end()}))
        }
        SettingType::Bool => or_variable(json!({"type": "boolean"})),
        SettingType::ParsedElsewhere => json!({"type": "object"}),
    }
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_schema_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/settings.schema.json");
        let current = format!("{:#}\n", derive_schema());
        if std::env::var("UPDATE_SCHEMA").is_ok_and(|value| value == "1") {
            std::fs::write(path, &current).unwrap();
        }
        let shipped = std::fs::read_to_string(path).unwrap();
        assert!(shipped == current, "{path} is stale; run UPDATE_SCHEMA=1 cargo test --lib shipped_schema");
    }

    #[test]
    fn a_setting_has_its_description_default_and_range() {
        let schema = derive_schema();
        let steps = &schema["properties"]["limits"]["properties"]["maxSteps"];
        assert_eq!(steps["description"], "How many steps a turn may take before it pauses.");
        assert_eq!(steps["default"], 50);
        assert_eq!(steps["anyOf"][0], json!({"type": "integer", "minimum": 1, "maximum": 1_000_000_000}));
        let api = &schema["properties"]["model"]["properties"]["api"];
        assert_eq!(api["anyOf"][0]["enum"], json!(["chat", "responses", "messages"]));
    }

    #[test]
    fn every_key_of_every_section_is_described() {
        fn check(path: &str, schema: &Value) {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                assert!(property["description"].is_string(), "{path}{key} needs a doc comment");
                for section in [property, &property["additionalProperties"], &property["anyOf"][0]] {
                    check(&format!("{path}{key}."), section);
                }
            }
        }
        let schema = derive_schema();
        assert!(schema["properties"]["model"]["properties"]["price"]["properties"]["offPeak"].is_object());
        check("", &schema);
    }
}
