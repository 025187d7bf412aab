//! Rewrites the names and schemas of external tools so that the strictest provider accepts them. It does no I/O.

use serde_json::{Map, Value, json};

use crate::sorting::CompactSort;

const MAX_NAME_BYTES: usize = 64;
const MAX_DEPTH: usize = 10;
/// A limit is needed because references can multiply a small schema without end.
const MAX_NODES: usize = 1500;
const SUPPORTED_KEYWORDS: [&str; 9] =
    ["description", "enum", "default", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"];

/// Makes `prefix__name` from the characters that every provider accepts. It ends in a hash if it is too long, or if
/// replacing characters could make it the same as one of the `others` that have this prefix.
pub fn qualified_tool_name<'a>(prefix: &str, name: &str, mut others: impl Iterator<Item = &'a str>) -> String {
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let first_letter = if prefix.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "x" };
    let original = format!("{prefix}__{name}");
    let sanitized = format!("{first_letter}{}__{}", plain(prefix), plain(name));
    let collides = sanitized != original && others.any(|other| other != name && plain(other) == plain(name));
    if original.is_ascii() && sanitized.len() <= MAX_NAME_BYTES && !collides {
        return sanitized;
    }
    format!("{sanitized:.55}_{:.8}", blake3::hash(original.as_bytes()).to_string())
}

/// Returns a schema with an object at the root, no references, and a type for everything.
/// Without `allow_unions`, the alternatives of an `anyOf` or `oneOf` are merged into one.
pub fn sanitize(schema: &Value, allow_unions: bool) -> Value {
    let mut sanitized = SchemaSanitizer { root: schema, allow_unions, node_count: 0 }.sanitize_node(schema, 0);
    if sanitized["type"] != "object" {
        sanitized = json!({"type": "object"});
    }
    sanitized["properties"] = sanitized["properties"].as_object().cloned().unwrap_or_default().into();
    sanitized
}

struct SchemaSanitizer<'a> {
    root: &'a Value,
    allow_unions: bool,
    node_count: usize,
}

impl SchemaSanitizer<'_> {
    fn sanitize_node(&mut self, original: &Value, depth: usize) -> Value {
        self.node_count += 1;
        let mut node = self.flatten(original, 0);
        let declared_type = declared_type(&node);
        let alternatives = self.alternatives(&node);
        let keeps_union = self.allow_unions && depth > 0 && self.may_descend(depth);
        if keeps_union && alternatives.len() > 1 && node["properties"].is_null() {
            let sanitized: Value = alternatives.iter().map(|choice| self.sanitize_node(choice, depth + 1)).collect();
            let mut union = json!({"anyOf": sanitized});
            if let Some(description) = node.get("description") {
                union["description"] = description.clone();
            }
            return union;
        }
        merge_alternatives(&mut node, &alternatives);

        let kind = declared_type.as_deref().unwrap_or(if depth == 0 { "object" } else { infer_type(&node) });
        let mut sanitized = supported_keywords(&node, kind);
        let may_descend = self.may_descend(depth);
        match kind {
            "array" if may_descend => {
                let items = &node["items"];
                sanitized["items"] = self.sanitize_node(items.get(0).unwrap_or(items), depth + 1);
            }
            "array" => sanitized["items"] = json!({"type": "string"}),
            "object" if may_descend => self.add_properties(&node, &mut sanitized, depth),
            _ => {}
        }
        sanitized
    }

    fn may_descend(&self, depth: usize) -> bool {
        depth < MAX_DEPTH && self.node_count < MAX_NODES
    }

    /// The alternatives of the node's `anyOf` and `oneOf`, apart from null.
    fn alternatives(&mut self, node: &Value) -> Vec<Value> {
        let listed = ["anyOf", "oneOf"].into_iter().filter_map(|key| node[key].as_array()).flatten();
        listed.map(|choice| self.flatten(choice, 0)).filter(|choice| choice["type"] != "null").collect()
    }

    fn add_properties(&mut self, node: &Value, sanitized: &mut Value, depth: usize) {
        let Some(properties) = node["properties"].as_object() else { return };
        let mut sanitized_properties = Map::new();
        for (name, property) in properties {
            sanitized_properties.insert(name.clone(), self.sanitize_node(property, depth + 1));
        }
        sanitized["properties"] = sanitized_properties.into();

        let mut required = node["required"].as_array().cloned().unwrap_or_default();
        required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
        required.compact_sort_by_key(Value::to_string);
        required.dedup();
        if !required.is_empty() {
            sanitized["required"] = required.into();
        }
    }

    /// Returns the node with its `$ref` and all its `allOf` merged in. A reference to another document is not followed.
    fn flatten(&mut self, original: &Value, hops: usize) -> Value {
        if hops > 0 {
            self.node_count += 1;
        }
        let mut node = if original.is_object() { original.clone() } else { json!({}) };
        let mut parts = Vec::new();
        if let Some(target) = original["$ref"].as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?)) {
            parts.push(target);
        }
        if let Value::Array(all_of) = &original["allOf"] {
            parts.extend(all_of);
        }
        for part in parts {
            if hops < MAX_DEPTH && self.node_count < 4 * MAX_NODES {
                merge(&mut node, &self.flatten(part, hops + 1));
            }
        }
        if let Some(constant) = original.get("const") {
            node["enum"] = json!([constant]);
        }
        node
    }
}

/// The first type other than null that the node declares, if it is a valid one.
fn declared_type(node: &Value) -> Option<String> {
    let types = match &node["type"] {
        Value::Array(types) => types.as_slice(),
        single => std::slice::from_ref(single),
    };
    let name = types.iter().filter_map(Value::as_str).find(|name| *name != "null")?;
    is_json_type(name).then(|| name.to_owned())
}

/// Merges in the alternatives that have the same type as the first.
fn merge_alternatives(node: &mut Value, alternatives: &[Value]) {
    let Some(first) = alternatives.first() else { return };
    for alternative in alternatives.iter().filter(|alternative| infer_type(alternative) == infer_type(first)) {
        let mut alternative = alternative.clone();
        if alternatives.len() > 1 {
            // What one alternative requires, another may not.
            alternative["required"] = Value::Null;
        }
        merge(node, &alternative);
    }
}

/// Copies the keywords that every provider accepts. An `enum` of anything but strings moves into the description.
fn supported_keywords(node: &Value, kind: &str) -> Value {
    let mut sanitized = Map::new();
    sanitized.insert("type".to_owned(), kind.into());
    for key in SUPPORTED_KEYWORDS {
        if !node[key].is_null() {
            sanitized.insert(key.to_owned(), node[key].clone());
        }
    }
    let lists_strings = node["enum"].as_array().is_some_and(|all| !all.is_empty() && all.iter().all(Value::is_string));
    let keeps_enum = kind == "string" && lists_strings;
    if !keeps_enum && let Some(values) = sanitized.shift_remove("enum") {
        let description = format!("{} One of {values}.", node["description"].as_str().unwrap_or_default());
        sanitized.insert("description".to_owned(), description.trim().into());
    }
    sanitized.into()
}

/// Adds the keywords that `into` lacks, and unites the two schemas' `properties`, `required` and `enum`.
fn merge(into: &mut Value, from: &Value) {
    let Value::Object(keywords) = from else { return };
    for (key, value) in keywords {
        match (&**key, &mut into[key], value) {
            ("properties", Value::Object(ours), Value::Object(theirs)) => {
                for (name, property) in theirs {
                    match ours.get_mut(name) {
                        Some(existing) if existing.is_object() => merge(existing, property),
                        _ => {
                            ours.insert(name.clone(), property.clone());
                        }
                    }
                }
            }
            ("required" | "enum", Value::Array(ours), Value::Array(theirs)) => {
                let missing: Vec<_> = theirs.iter().filter(|item| !ours.contains(item)).cloned().collect();
                ours.extend(missing);
            }
            (_, slot @ Value::Null, _) => *slot = value.clone(),
            _ => {}
        }
    }
}

fn is_json_type(name: &str) -> bool {
    ["string", "number", "integer", "boolean", "object", "array"].contains(&name)
}

/// The node's own type, or a guess from its other keywords.
fn infer_type(node: &Value) -> &str {
    if let Some(kind) = node["type"].as_str().filter(|kind| is_json_type(kind)) {
        return kind;
    }
    if !node["properties"].is_null() {
        return "object";
    }
    if !node["items"].is_null() {
        return "array";
    }
    match node["enum"].get(0).unwrap_or(&node["default"]) {
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        _ => "string",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_schemas_become_plain_ones() {
        let written = json!({
            "$schema": "x",
            "$defs": {"Id": {"type": ["integer", "null"], "minimum": 1}},
            "properties": {
                "id": {"$ref": "#/$defs/Id", "description": "Which"},
                "mode": {"anyOf": [{"const": "a"}, {"const": "b"}, {"type": "null"}]},
                "free": {},
                "tags": {"type": "array"},
                "level": {"enum": [1, 2]},
            },
            "required": ["id", "ghost"],
            "oneOf": [{"properties": {"x": true}, "required": ["x"]}, {"properties": {"y": {"$ref": "https://elsewhere/y"}}}],
        });
        let text = json!({"type": "string"});
        let expected = json!({
            "type": "object",
            "properties": {
                "id": {"type": "integer", "description": "Which", "minimum": 1},
                "mode": {"type": "string", "enum": ["a", "b"]},
                "free": text,
                "tags": {"type": "array", "items": text},
                "level": {"type": "number", "description": "One of [1,2]."},
                "x": text,
                "y": text,
            },
            "required": ["id"],
        });
        assert_eq!(sanitize(&written, false), expected);
        assert_eq!(
            sanitize(&written, true)["properties"]["mode"]["anyOf"][1],
            json!({"type": "string", "enum": ["b"]})
        );
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_small() {
        let this = json!({"$ref": "#"});
        let written =
            json!({"allOf": [this, this, this], "properties": {"a": this, "b": this, "c": {"anyOf": [this, this]}}});
        assert!([true, false].iter().all(|unions| sanitize(&written, *unions).to_string().len() < 100_000));
    }
}
