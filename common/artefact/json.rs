//! Walks a JSON document and collects all its errors, where serde would stop at the first.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct ValidationError {
    /// Where the error is, such as `steps[2].id` or `line 3, column 7`. Empty for the whole file.
    pub place: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
pub struct ValidationErrors(pub Vec<ValidationError>);

impl fmt::Display for ValidationErrors {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = self.0.iter().map(|ValidationError { place, message }| match place.as_str() {
            "" => message.clone(),
            place => format!("{place}: {message}"),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl ValidationErrors {
    pub fn one(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self(vec![ValidationError { place: place.into(), message: message.into() }])
    }

    pub(super) fn add(&mut self, place: impl Into<String>, message: impl Into<String>) {
        self.0.push(ValidationError { place: place.into(), message: message.into() });
    }
}

/// Parses `text` as one object and lets `read` take it apart.
pub(super) fn read<T>(text: &str, read: impl FnOnce(&Node, &mut ValidationErrors) -> T) -> Result<T, ValidationErrors> {
    let json = super::without_fence(text);
    let value: Value = serde_json::from_str(json).map_err(|error| {
        let lines_before = text.find(json).map_or(0, |start| text[..start].matches('\n').count());
        let message = error.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        ValidationErrors::one(
            format!("line {}, column {}", error.line() + lines_before, error.column()),
            format!("broken JSON: {cause}"),
        )
    })?;
    if !value.is_object() {
        return Err(ValidationErrors::one("", "the file must hold one JSON object, in braces"));
    }
    let mut faults = ValidationErrors::default();
    let result = read(&Node { value: &value, place: String::new() }, &mut faults);
    if faults.0.is_empty() { Ok(result) } else { Err(faults) }
}

/// A JSON value and its path in the document. A missing value reads as null, and an invalid one as empty.
pub(super) struct Node<'a> {
    pub value: &'a Value,
    pub place: String,
}

impl<'a> Node<'a> {
    pub fn field(&self, name: &str) -> Node<'a> {
        let place = if self.place.is_empty() { name.to_owned() } else { format!("{}.{name}", self.place) };
        Node { value: &self.value[name], place }
    }

    pub fn optional_text(&self, faults: &mut ValidationErrors) -> String {
        match self.value {
            Value::String(text) => crate::text::printable(text.trim()).into_owned(),
            Value::Null => String::new(),
            _ => {
                faults.add(&self.place, "must be a string");
                String::new()
            }
        }
    }

    pub fn text(&self, faults: &mut ValidationErrors) -> String {
        let text = self.optional_text(faults);
        if text.is_empty() && (self.value.is_null() || self.value.is_string()) {
            faults.add(&self.place, "is missing or empty");
        }
        text
    }

    pub fn items(&self, faults: &mut ValidationErrors) -> Vec<Node<'a>> {
        if !self.value.is_array() && !self.value.is_null() {
            faults.add(&self.place, "must be a list");
        }
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Node { value, place: format!("{}[{index}]", self.place) }).collect()
    }

    pub fn texts(&self, faults: &mut ValidationErrors) -> Vec<String> {
        self.items(faults).iter().map(|item| item.text(faults)).collect()
    }

    /// Reads a list whose items are strings, or objects whose values are joined. Planning agents write both forms.
    pub fn remarks(&self, faults: &mut ValidationErrors) -> Vec<String> {
        let items = self.items(faults);
        let remark = |item: &Node| match item.value.as_object() {
            Some(fields) => {
                let parts =
                    fields.values().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
                crate::text::printable(&parts.collect::<Vec<_>>().join(": ")).into_owned()
            }
            None => item.text(faults),
        };
        items.iter().map(remark).collect()
    }

    /// Adds an error if the list is missing or empty. `items` reports a value of another type.
    pub fn require_items(&self, faults: &mut ValidationErrors, otherwise: &str) {
        if self.value.is_null() || self.value.as_array().is_some_and(Vec::is_empty) {
            faults.add(&self.place, otherwise);
        }
    }
}
