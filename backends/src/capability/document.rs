//! JSON and TOML as one tree, in which every item knows its line and key.

use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use toml::de::{DeTable, DeValue};

use super::FileError;

/// Where something stands in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The line, from 1.
    pub line: usize,
    /// The keys that lead to it, as in `ops.Conv[1].rank`. Empty for the file as a whole.
    pub key: String,
}

pub(super) struct Item {
    pub(super) place: Place,
    pub(super) value: Value,
}

pub(super) enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Item>),
    Table(Vec<(String, Item)>),
    /// What no key accepts, such as a date.
    Other(&'static str),
}

pub(super) fn json(text: &str) -> Result<Item, FileError> {
    // This pass words syntax errors best, and bounds the depth. It forgets positions and repeated keys.
    serde_json::from_str::<serde_json::Value>(text).map_err(|cause| syntax_error(text, &cause))?;
    Source::new(text).json(serde_json::from_str(text)?, Place { line: 1, key: String::new() })
}

/// Adds what stands there, since "expected value" says nothing of a comment or a curly quote.
fn syntax_error(text: &str, cause: &serde_json::Error) -> FileError {
    let line = text.split('\n').nth(cause.line().saturating_sub(1)).unwrap_or_default();
    let found = line[line.floor_char_boundary(cause.column().saturating_sub(1))..].trim_end();
    let problem = match found.chars().next() {
        None if text.trim().is_empty() => "it is empty".into(),
        Some('/' | '#') if cause.is_syntax() => format!("{cause}; JSON has no comments, but TOML has"),
        Some(_) if cause.is_syntax() => format!("{cause}, at {:?}", format!("{found:.24}")),
        _ => cause.to_string(),
    };
    FileError::Json(serde::de::Error::custom(problem))
}

pub(super) fn toml(text: &str) -> Result<Item, FileError> {
    let root = DeValue::Table(DeTable::parse(text)?.into_inner());
    Ok(Source::new(text).toml(&root, Place { line: 1, key: String::new() }))
}

struct Source<'t> {
    text: &'t str,
    newlines: Vec<usize>,
}

impl<'t> Source<'t> {
    fn new(text: &'t str) -> Self {
        Self { text, newlines: text.match_indices('\n').map(|(offset, _)| offset).collect() }
    }

    fn line(&self, offset: usize) -> usize {
        self.newlines.partition_point(|&newline| newline < offset) + 1
    }

    fn json(&self, raw: &RawValue, place: Place) -> Result<Item, FileError> {
        let line = |raw: &RawValue| self.line(raw.get().as_ptr().addr() - self.text.as_ptr().addr());
        let text = raw.get();
        let value = match text.as_bytes()[0] {
            b'{' => {
                let (mut entries, mut seen) = (Vec::new(), hashbrown::HashSet::new());
                for (raw_key, raw) in serde_json::Deserializer::from_str(text).deserialize_map(Entries)? {
                    let key: String = serde_json::from_str(raw_key.get())?;
                    let item = self.json(raw, place.entry(&key, line(raw_key)))?;
                    if !seen.insert(key.clone()) {
                        return Err(item.mistake("duplicate key"));
                    }
                    entries.push((key, item));
                }
                Value::Table(entries)
            }
            b'[' => {
                let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().enumerate();
                let items = items.map(|(index, raw)| self.json(raw, place.element(index, line(raw))));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            b'"' => Value::Text(serde_json::from_str(text)?),
            b't' | b'f' => Value::Bool(text == "true"),
            b'n' => Value::Other("null"),
            _ => text.parse().map(Value::Int).or_else(|_| serde_json::from_str(text).map(Value::Float))?,
        };
        Ok(Item { place, value })
    }

    fn toml(&self, value: &DeValue<'_>, place: Place) -> Item {
        let value = match value {
            DeValue::Table(table) => {
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries.into_iter().map(|(key, value)| {
                    let place = place.entry(key.get_ref(), self.line(key.span().start));
                    (key.get_ref().to_string(), self.toml(value.get_ref(), place))
                });
                Value::Table(entries.collect())
            }
            DeValue::Array(items) => {
                let items = items.iter().enumerate().map(|(index, item)| {
                    self.toml(item.get_ref(), place.element(index, self.line(item.span().start)))
                });
                Value::List(items.collect())
            }
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Boolean(flag) => Value::Bool(*flag),
            DeValue::Integer(int) => i64::from_str_radix(int.as_str(), int.radix())
                .map_or(Value::Other("a number beyond 64 bits"), Value::Int),
            DeValue::Float(float) => (float.as_str().parse().ok().filter(|float: &f64| float.is_finite()))
                .map_or(Value::Other("a number that is not finite"), Value::Float),
            DeValue::Datetime(_) => Value::Other("a date"),
        };
        Item { place, value }
    }
}

/// The entries of a JSON object, in order, repeats included.
struct Entries;

impl<'t> Visitor<'t> for Entries {
    type Value = Vec<(&'t RawValue, &'t RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl Place {
    fn entry(&self, key: &str, line: usize) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { line, key: format!("{}{dot}{key:.80}", self.key) }
    }

    fn element(&self, index: usize, line: usize) -> Self {
        Self { line, key: format!("{}[{index}]", self.key) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.line)?;
        if self.key.is_empty() { Ok(()) } else { write!(f, ", key `{}`", self.key.escape_debug()) }
    }
}
