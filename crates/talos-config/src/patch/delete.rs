//! `$patch: delete`: of a field, a map key, a list item or a whole document.

use crate::{
    ConfigError, Result,
    document::{Document, Id},
    error::{Path, suggestion},
    schema::Type,
    value::Value,
    yaml::{Entry, Node, Shape},
};

#[derive(Clone)]
pub struct Delete {
    line: Option<usize>,
    path: String,
    keys: Vec<String>,
    /// The field and the text that pick an item of the list at `keys`.
    item: Option<(String, String)>,
}

impl Delete {
    /// Takes the deletes out of a document. A collection that held nothing else goes with them.
    pub fn extract(id: &Id, node: &Node) -> Result<(Vec<Delete>, Option<Node>)> {
        let mut deletes = Vec::new();
        let rest = prune(node, &Path::Root(&id.label()), &mut deletes)?;
        for delete in &deletes {
            match id.ty() {
                _ if id.is_main() && delete.is_whole_document() => {
                    return Err(delete.error("the main document cannot be deleted"));
                }
                Some(ty) => delete.check(ty)?,
                None => {}
            }
        }
        Ok((deletes, rest))
    }

    pub fn is_whole_document(&self) -> bool {
        self.keys.is_empty()
    }

    /// Refuses a target that no config can have.
    fn check(&self, mut ty: &Type) -> Result<()> {
        let field_of = |ty: &'_ Type, key: &str| {
            let near = || suggestion(key, ty.fields().iter().map(|field| field.name));
            ty.field(key)
                .map(|_| ())
                .ok_or_else(|| self.error(&format!("unknown key to delete{}", near())))
        };
        for key in &self.keys {
            if matches!(ty.inner(), Type::Record(_) | Type::List(..) | Type::Scalar(_)) {
                field_of(ty, key)?;
            }
            ty = child_type(ty, key);
        }
        match (&self.item, ty) {
            (None, _) => Ok(()),
            (Some((key, _)), Type::List(item, _)) if matches!(item.inner(), Type::Record(_)) => {
                field_of(item, key)
            }
            _ => {
                Err(self
                    .error("Talos deletes an item only from a list whose items have fixed fields"))
            }
        }
    }

    pub fn apply(&self, document: &mut Document) -> Result<()> {
        self.remove(&mut document.body, document.id.ty().unwrap_or(&Type::Free), &self.keys)
    }

    fn remove(&self, value: &mut Value, ty: &Type, keys: &[String]) -> Result<()> {
        let missing = |hint: String| self.error(&format!("there is nothing here to delete{hint}"));
        let is_record = matches!(ty.inner(), Type::Record(_));
        match (value, keys, &self.item) {
            (Value::List(items), [], Some((key, text))) => {
                let place = items.iter().position(|item| match item.key(key) {
                    Value::Text(found) | Value::Bare(found) => found == text,
                    Value::Int(found) => found.to_string() == *text,
                    found => found.is_null() && text.is_empty(),
                });
                items.remove(place.ok_or_else(|| missing(format!(": no item has that `{key}`")))?);
                Ok(())
            }
            // A field of a record is there even when it is unset, and so is a record that is not optional.
            (value @ Value::Null, [_, ..], _) if matches!(ty, Type::Record(_)) => {
                *value = Value::map([]);
                self.remove(value, ty, keys)
            }
            (Value::Map(map), [key, ..], _) if !is_record && !map.contains_key(key) => {
                Err(missing(suggestion(key, map.keys().map(String::as_str))))
            }
            (Value::Map(map), [key], None) => {
                map.swap_remove(key);
                Ok(())
            }
            (Value::Map(map), [key, rest @ ..], _) => {
                self.remove(map.entry(key.clone()).or_default(), child_type(ty, key), rest)
            }
            _ => Err(missing(String::new())),
        }
    }

    fn error(&self, message: &str) -> ConfigError {
        ConfigError::new(message).on_line(self.line).at(&self.path)
    }
}

fn child_type<'a>(ty: &'a Type, key: &str) -> &'a Type {
    match ty.inner() {
        Type::Map(value) => value,
        other => other.field(key).map_or(&Type::Free, |field| &field.ty),
    }
}

fn is_directive(entry: &Entry) -> bool {
    &*entry.key == "$patch" && entry.value.text() == Some("delete")
}

fn prune(node: &Node, path: &Path<'_>, deletes: &mut Vec<Delete>) -> Result<Option<Node>> {
    if let Some(directive) = node.entries().iter().find(|entry| is_directive(entry)) {
        deletes.push(target(node, directive.line, path)?);
        return Ok(None);
    }
    let found_before = deletes.len();
    let (shape, is_empty) = match &node.shape {
        Shape::Scalar { .. } => return Ok(Some(node.clone())),
        Shape::List(items) => {
            let mut kept = Vec::new();
            for (index, item) in items.iter().enumerate() {
                kept.extend(prune(item, &Path::Index(path, index), deletes)?);
            }
            (Shape::List(kept.as_slice().into()), kept.is_empty())
        }
        Shape::Map(entries) => {
            let mut kept = Vec::new();
            for entry in entries.iter() {
                let value = prune(&entry.value, &Path::Key(path, &entry.key), deletes)?;
                kept.extend(value.map(|value| Entry { value, ..entry.clone() }));
            }
            (Shape::Map(kept.as_slice().into()), kept.is_empty())
        }
    };
    Ok((!is_empty || deletes.len() == found_before).then_some(Node { line: node.line, shape }))
}

fn target(node: &Node, line: Option<usize>, path: &Path<'_>) -> Result<Delete> {
    let mut delete = Delete { line, path: path.to_string(), keys: Vec::new(), item: None };
    let mut rest = path;
    if let Path::Index(list, _) = path {
        let picker = node.entries().iter().find(|entry| !is_directive(entry));
        let picker = picker
            .and_then(|entry| Some((entry.key.to_string(), entry.value.scalar()?.0.to_owned())));
        let hint =
            "to delete a list item, name it first by one of its plain fields, such as `name`";
        delete.item = Some(picker.ok_or_else(|| delete.error(hint))?);
        rest = list;
    }
    loop {
        match rest {
            Path::Root(_) => return Ok(delete),
            Path::Index(..) => {
                return Err(delete.error(
                    "a delete cannot reach inside a list item; delete the item and add it again",
                ));
            }
            Path::Key(parent, key) => {
                delete.keys.insert(0, (*key).to_owned());
                rest = parent;
            }
        }
    }
}
