//! How a setting is declared. The check of a settings file and the JSON Schema both come from that one declaration.
//!
//! To add a setting, add an entry to its section's `settings_section!`, describe it in `docs/`, and run
//! `UPDATE_SCHEMA=1 cargo test --lib shipped_schema` to rewrite `assets/settings.schema.json`.

#[cfg(test)]
mod json_schema;
mod request_parts;
mod validate;

use std::fmt;
use std::ops::RangeInclusive;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde_json::Value;

use crate::i18n::MessageId;
use crate::protocol::{Currency, Effort};

pub use validate::{SettingsValidator, unset_variable_error};

/// The JSON Schema of a settings file, for editors. A test derives it, so the program needs no code to do that.
pub fn settings_schema() -> Value {
    serde_json::from_str(include_str!(concat!(env!("OUT_DIR"), "/settings.schema.json"))).expect("a built-in asset")
}

/// Declares a section of the settings file as a struct, with one entry for each setting:
///
/// ```text
/// /// The description that editors show.
/// "maxChecks" => pub max_checks: u32 = 5, Integer(1..=1000);
/// ```
///
/// That is the key in the file, the field, its default (the type's own if it is left out) and its [`SettingType`].
/// An `extra { .. }` block after the struct adds fields that are not keys of their own.
///
/// The struct gets `Default`, `Deserialize`, a function `keys` and, in tests, `JsonSchema`. A file is checked against
/// that constant table and not against the JSON Schema, so that no start has to read the schema.
macro_rules! settings_section {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $(
                $(#[$field_attribute:meta])*
                $key:literal => $field_visibility:vis $field:ident: $type:ty $(= $default:expr)?, $setting_type:expr;
            )*
        }
        $(extra {
            $($(#[$extra_attribute:meta])* $extra_visibility:vis $extra:ident: $extra_type:ty,)*
        })?
    ) => {
        #[derive(serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        $(#[$attribute])*
        #[serde(default)]
        $visibility struct $name {
            $($(#[$field_attribute])* #[serde(rename = $key)] $field_visibility $field: $type,)*
            $($($(#[$extra_attribute])* $extra_visibility $extra: $extra_type,)*)?
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    $($field: $crate::config::schema::settings_section!(@default $($default)?),)*
                    $($($extra: Default::default(),)*)?
                }
            }
        }

        impl $name {
            pub fn keys() -> Vec<&'static $crate::config::schema::SettingSchema> {
                use $crate::config::schema::SettingSchema;
                // Not every section names a variant.
                #[allow(unused_imports)]
                use $crate::config::schema::SettingType::*;

                const KEYS: &[SettingSchema] = &[$(SettingSchema { key: $key, setting_type: $setting_type }),*];
                KEYS.iter().collect()
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
pub(super) use settings_section;

/// One key of a section, and the values that it takes.
pub struct SettingSchema {
    pub key: &'static str,
    pub setting_type: SettingType,
}

/// Lists the keys of a section. An error message shows the first as an example.
pub type SectionKeys = fn() -> Vec<&'static SettingSchema>;

/// The values that a setting takes.
pub enum SettingType {
    Section(SectionKeys),
    /// Names of the user's choosing, each with a section of these keys.
    SectionMap(SectionKeys),
    /// A section, or text that stands for the value of its first key.
    SectionOrText(SectionKeys),
    /// A list. A single item may be written without brackets.
    List(&'static SettingType),
    Text,
    /// A command line. Its variables are left to the shell, so that a value is never read as code.
    ShellCommand,
    /// HTTP headers, by name.
    Headers,
    /// Fields for the JSON body of a request.
    RequestBody,
    /// Text that must pass a test, and the description of such text for the error message.
    ValidatedText(fn(&str) -> bool, MessageId),
    /// One of some names, in any letter case.
    OneOf(&'static [&'static str]),
    /// Like `OneOf`, for names that come from an enum (see [`variant_names`]) or from an asset.
    OneOfComputed(fn() -> Vec<&'static str>),
    Integer(RangeInclusive<u64>),
    Number(RangeInclusive<f64>),
    Bool,
    /// An object that another module reads from the files, because it merges in its own way.
    ParsedElsewhere,
}

pub const AMOUNT: SettingType = SettingType::Number(0.0..=1e6);
pub const SECONDS: SettingType = SettingType::Number(0.01..=86_400.0);
pub const TOKENS: SettingType = SettingType::Integer(16..=1_000_000_000);
pub const CURRENCY: SettingType = SettingType::OneOfComputed(variant_names::<Currency>);
pub const EFFORT: SettingType = SettingType::OneOfComputed(variant_names::<Effort>);

/// The names that serde accepts for an enum. Serde reveals them only in its error for an unknown variant.
pub fn variant_names<T: DeserializeOwned>() -> Vec<&'static str> {
    match T::deserialize(StrDeserializer::<ExpectedVariants>::new("")) {
        Err(ExpectedVariants(names)) => names.to_vec(),
        Ok(_) => Vec::new(),
    }
}

/// A serde error that keeps nothing but the list of expected variants.
#[derive(Debug)]
struct ExpectedVariants(&'static [&'static str]);

impl de::Error for ExpectedVariants {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(expected)
    }
}

impl fmt::Display for ExpectedVariants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}

impl std::error::Error for ExpectedVariants {}

/// Whether `written` spells our key. `baseURL`, `baseUrl` and `base_url` are one key.
pub fn same_key(key: &str, written: &str) -> bool {
    key.eq_ignore_ascii_case(&written.trim().replace(['_', '-'], ""))
}

/// The value of a key however it is spelled, or null if it is missing.
pub fn loose_field<'a>(value: &'a Value, key: &str) -> &'a Value {
    let found = value.as_object().and_then(|object| object.iter().find(|(written, _)| same_key(key, written)));
    found.map_or(&Value::Null, |(_, value)| value)
}
