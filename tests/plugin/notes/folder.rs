//! The "server": files in one folder.

use std::path::PathBuf;
use std::{fs, io};

use serde_json::{Value as Json, json};
use slipway_plugin::{Diagnostic, Model, Result, Value};

pub struct Folder(PathBuf);

fn failed(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Cannot use the notes folder", cause)
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(failed),
    }
}

impl Folder {
    pub fn open(path: String) -> Result<Self> {
        fs::create_dir_all(&path).map(|()| Self(path.into())).map_err(failed)
    }

    pub fn files(&self) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
        fs::read_dir(&self.0).and_then(|entries| entries.map(name).collect()).map_err(failed)
    }

    pub fn read(&self, file: &str) -> Result<Option<String>> {
        unless_missing(fs::read_to_string(self.0.join(file)))
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        fs::write(self.0.join(file), text).map_err(failed)
    }

    pub fn remove(&self, file: &str) -> Result<()> {
        unless_missing(fs::remove_file(self.0.join(file))).map(drop)
    }

    pub fn load<M: Model>(&self, file: &str) -> Result<Option<M>> {
        let parse = |text: String| serde_json::from_str(&text).map_err(failed);
        self.read(file)?.map(|text| M::from_object(&from_json(&parse(text)?))).transpose()
    }

    pub fn save(&self, file: &str, model: &impl Model) -> Result<()> {
        self.write(file, &to_json(&model.to_object()).to_string())
    }
}

/// Like a real server, it keeps no order in a set.
fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Unknown | Value::Dynamic(..) => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::Number(number) => json!({ "$number": number.to_string() }),
        Value::String(text) => json!(text),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Set(items) => json!({ "$set": items.iter().rev().map(to_json).collect::<Json>() }),
        Value::Map(entries) => entries.iter().map(|(key, item)| (key, to_json(item))).collect(),
    }
}

fn from_json(json: &Json) -> Value {
    match (json, &json["$number"], &json["$set"]) {
        (_, Json::String(number), _) => number.parse().map_or(Value::Null, Value::Number),
        (_, _, Json::Array(items)) => Value::set(items.iter().map(from_json)),
        (Json::Bool(flag), ..) => Value::Bool(*flag),
        (Json::String(text), ..) => Value::String(text.clone()),
        (Json::Array(items), ..) => Value::List(items.iter().map(from_json).collect()),
        (Json::Object(entries), ..) => {
            Value::Map(entries.iter().map(|(key, item)| (key.clone(), from_json(item))).collect())
        }
        (Json::Null | Json::Number(_), ..) => Value::Null,
    }
}
