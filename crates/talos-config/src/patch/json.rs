//! JSON6902 operations, which apply to the main document however many others there are.

use json_patch::jsonptr::{Pointer, PointerBuf};
use json_patch::{AddOperation, PatchErrorKind, PatchOperation};
use serde_json::{Value as Json, json};

use crate::{
    ConfigError, MachineConfig, Result,
    document::{Document, Id},
    error::{Path, shown, suggestion},
    limits::Weight,
    schema::{self, Decoder, NOT_SHOWN, Type},
    value::Value,
    yaml::{self, Node, Plain, resolve},
};

const VERBS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

#[derive(Clone)]
pub struct Operations(Vec<Operation>);

#[derive(Clone)]
struct Operation {
    line: Option<usize>,
    operation: PatchOperation,
}

impl Operations {
    pub fn read(nodes: &[Node]) -> Result<Self> {
        nodes.iter().map(Operation::read).collect::<Result<_>>().map(Self)
    }

    pub fn apply(&self, config: &mut MachineConfig) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let main = config.documents.first_mut().filter(|document| document.id.is_main());
        let main = main.ok_or_else(|| {
            ConfigError::new("a JSON6902 patch needs a main document, and the config has none")
        })?;
        let before = config.unsettled_main.as_ref().unwrap_or(&main.body);
        let mut json = before.to_json();
        add_placeholders(&mut json);
        let mut weight = before.weight();
        for operation in &self.0 {
            operation.apply(&mut json, &mut weight)?;
        }

        let decode = |value: &Value, quotes_any_key| {
            let mut decoder = Decoder { quotes_any_key, ..Decoder::default() };
            (Document::decode(Id::default(), &value.into(), &mut decoder), decoder.problems)
        };
        let mut after = Value::from(&json);
        restore_spelling(&mut after, before);
        // Problems are told apart by their keys, and reported without those that may be secret.
        let (patched, problems) = decode(&after, true);
        if !problems.is_empty() {
            let inherited = decode(before, true).1;
            if let Some(new) = problems.iter().position(|problem| !inherited.contains(problem)) {
                let line = self.author_of(&problems[new].path);
                return Err(decode(&after, false).1.swap_remove(new).on_line(line));
            }
        }
        config.unsettled_main = Some(patched.body.clone());
        *main = patched.settled();
        Ok(())
    }

    /// The text that Talos makes of a single document. It goes through JSON, and knows no schema.
    pub fn rewrite(&self, text: &str) -> Option<String> {
        let before = Decoder::default().free(&yaml::read_one(text).ok()?, &Path::Root(""));
        let (mut json, mut weight) = (before.to_json(), before.weight());
        for operation in &self.0 {
            operation.apply(&mut json, &mut weight).ok()?;
        }
        Some(yaml::write_compact(&Value::from(&json)))
    }

    /// The line of the last operation among those whose target is nearest to `path`.
    fn author_of(&self, path: &str) -> Option<usize> {
        let shared = |operation: &&Operation| {
            let target =
                operation.operation.path().as_str().bytes().filter(u8::is_ascii_alphanumeric);
            target
                .zip(path.bytes().filter(u8::is_ascii_alphanumeric))
                .take_while(|(a, b)| a == b)
                .count()
        };
        self.0.iter().max_by_key(shared)?.line
    }
}

impl Operation {
    fn read(node: &Node) -> Result<Self> {
        let refuse = |message: String| ConfigError::new(message).on_line(node.line);
        let text = |key| node.get(key).and_then(Node::text);
        let verb = text("op").filter(|verb| VERBS.contains(verb)).ok_or_else(|| {
            refuse(format!(
                "a patch that is a list holds JSON6902 operations, each with an `op` of {}",
                VERBS.join(", ")
            ))
        })?;
        let needs: &[&str] = match verb {
            "remove" => &["path"],
            "move" | "copy" => &["path", "from"],
            _ => &["path", "value"],
        };
        if let Some(key) = needs.iter().find(|key| node.get(key).is_none()) {
            return Err(refuse(format!("`{verb}` needs a `{key}`")));
        }
        let mut decoder = Decoder::default();
        let json = decoder.free(node, &Path::Root("")).to_json();
        decoder.finish()?;
        // serde's own message may quote the input.
        let operation = serde_json::from_value(json).map_err(|_| {
            refuse("`path` and `from` must be JSON pointers, such as /machine/install/disk".into())
        })?;
        let this = Self { line: node.line, operation };
        this.check_target()?;
        Ok(this)
    }

    /// Refuses a path that no main document can have.
    fn check_target(&self) -> Result<()> {
        let mut ty = schema::named("Main");
        for token in self.operation.path().tokens() {
            let key = token.decoded();
            ty = match (ty.inner(), ty.field(&key)) {
                (_, Some(field)) => &field.ty,
                (Type::List(inner, _) | Type::Map(inner), _) => inner,
                (Type::Record(fields), None)
                    if !matches!(self.operation, PatchOperation::Remove(_)) =>
                {
                    let hidden = if schema::may_quote(&key, fields) { "" } else { NOT_SHOWN };
                    let near = suggestion(&key, fields.iter().map(|f| f.name));
                    return Err(self.error(format!("unknown key{hidden}{near}")));
                }
                _ => break,
            };
        }
        Ok(())
    }

    fn apply(&self, json: &mut Json, weight: &mut Weight) -> Result<()> {
        let mut operation = self.operation.clone();
        let (path, brought) = match &mut operation {
            PatchOperation::Add(op) => (&mut op.path, Some(&op.value)),
            PatchOperation::Replace(op) => (&mut op.path, Some(&op.value)),
            PatchOperation::Copy(op) => (&mut op.path, json.pointer(op.from.as_str())),
            PatchOperation::Move(op) => (&mut op.path, json.pointer(op.from.as_str())),
            PatchOperation::Remove(op) => (&mut op.path, None),
            PatchOperation::Test(op) => (&mut op.path, None),
        };
        weight.hold(
            brought.map(|value| Value::from(value).weight()).unwrap_or_default(),
            path.count(),
        );
        weight.check().map_err(|error| self.error(error.message))?;

        let parent = path.parent().and_then(|parent| json.pointer(parent.as_str()));
        let parent_is_map = parent.is_some_and(Json::is_object);
        if let Some(Json::Array(items)) = parent {
            count_from_end(
                path,
                items.len() + usize::from(matches!(self.operation, PatchOperation::Add(_))),
            );
        }
        // Talos lets `replace` set a key that is not there yet.
        let operation = match operation {
            PatchOperation::Replace(op) if parent_is_map => {
                PatchOperation::Add(AddOperation { path: op.path, value: op.value })
            }
            other => other,
        };
        json_patch::patch_unsafe(json, &[operation]).map_err(|error| {
            self.error(match error.kind {
                PatchErrorKind::InvalidPointer => self.first_gap(json),
                PatchErrorKind::InvalidFromPointer => "the config has nothing at `from`".into(),
                PatchErrorKind::TestFailed => {
                    "the `test` failed: the config has another value".into()
                }
                other => other.to_string(),
            })
        })
    }

    fn first_gap(&self, json: &Json) -> String {
        let mut reached = PointerBuf::new();
        for token in self.operation.path().tokens() {
            let siblings =
                json.pointer(reached.as_str()).and_then(Json::as_object).into_iter().flatten();
            let near = || suggestion(&token.decoded(), siblings.map(|(key, _)| key.as_str()));
            reached.push_back(&token);
            if json.pointer(reached.as_str()).is_none() {
                return format!("the config has nothing at {}{}", printable(&reached), near());
            }
        }
        "this operation cannot be applied to the value that the config has here".into()
    }

    fn error(&self, message: String) -> ConfigError {
        ConfigError::new(message).on_line(self.line).at(printable(self.operation.path()))
    }
}

/// A pointer, up to the first part that may be a value.
fn printable(pointer: &Pointer) -> String {
    let (mut text, mut ty) = (String::new(), schema::named("Main"));
    if pointer.as_str().contains('@') {
        return "/...".into();
    }
    for token in pointer.tokens() {
        let key = token.decoded();
        let is_index = key.trim_start_matches('-').bytes().all(|b| b.is_ascii_digit());
        let (may_quote, inner) = match (ty.inner(), ty.field(&key)) {
            (_, Some(field)) => (true, &field.ty),
            (Type::Record(fields), None) => (schema::may_quote(&key, fields), &Type::Free),
            (Type::List(inner, _), _) => (is_index, &**inner),
            (Type::Map(inner), _) => (true, &**inner),
            (Type::Scalar(_), _) => (false, ty),
            _ => (true, &Type::Free),
        };
        let part = if may_quote { shown(token.encoded()) } else { "...".into() };
        text.extend(["/", &part]);
        if part != token.encoded() {
            break;
        }
        ty = inner;
    }
    text
}

/// A config that Talos writes with comments has these three, empty, and users' patches add to them.
fn add_placeholders(json: &mut Json) {
    let placeholders = [
        ("machine", "registries", json!({})),
        ("cluster", "extraManifests", json!([])),
        ("cluster", "inlineManifests", json!([])),
    ];
    for (section, key, empty) in placeholders {
        if let Some(Json::Object(section)) = json.get_mut(section) {
            section.entry(key).or_insert(empty);
        }
    }
}

/// JSON makes `1.1` of `1.10`, which may be text in a field that we do not know.
fn restore_spelling(after: &mut Value, before: &Value) {
    match (after, before) {
        (Value::Map(map), _) => {
            map.iter_mut().for_each(|(key, value)| restore_spelling(value, before.key(key)))
        }
        (Value::List(items), _) => {
            items.iter_mut().zip(before.items()).for_each(|(item, old)| restore_spelling(item, old))
        }
        (after, Value::Bare(text)) => {
            let is_usual = matches!(resolve(text), Plain::Float(n) if n.is_finite() && Value::float(n) == *before);
            if !is_usual && Value::from(&before.to_json()) == *after {
                *after = before.clone();
            }
        }
        _ => {}
    }
}

/// Talos reads a negative index as counted from the end.
fn count_from_end(path: &mut PointerBuf, places: usize) {
    let back = path.last().and_then(|token| token.decoded().strip_prefix('-')?.parse().ok());
    if let Some(index) = back.and_then(|back| places.checked_sub(back)) {
        path.pop_back();
        path.push_back(index);
    }
}
