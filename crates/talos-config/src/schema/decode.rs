//! A YAML tree to typed data. The result holds only what the text sets, as a patch needs.

use super::{Field, Scalar, Type, may_quote};
use crate::{
    ConfigError, Contract, Result,
    error::{Path, suggestion},
    value::{Map, Value},
    yaml::{Entry, Node, Plain, Shape},
};

/// Decodes a whole text's tree, and fails on its first problem.
pub(crate) fn decode(node: &Node, ty: &Type) -> Result<Value> {
    let mut decoder = Decoder::default();
    let value = decoder.typed(node, ty, &Path::Root(""));
    decoder.finish().map(|()| value)
}

/// What does not fit its type is kept as it was written and noted in `problems`. A patch is refused
/// for any of them; a config from a newer node is not.
#[derive(Default)]
pub(crate) struct Decoder {
    pub problems: Vec<ConfigError>,
    /// When set, what this release of Talos lacks is a problem too.
    pub release: Option<Contract>,
    /// Off for a user's text. The same problems are noted either way.
    pub quotes_any_key: bool,
}

impl Decoder {
    pub fn finish(&mut self) -> Result<()> {
        self.problems.drain(..).next().map_or(Ok(()), Err)
    }

    pub fn typed(&mut self, node: &Node, ty: &Type, path: &Path<'_>) -> Value {
        if node.is_null() {
            return Value::Null;
        }
        match (ty.inner(), &node.shape) {
            (Type::Record(fields), Shape::Map(entries)) => self.record(entries, fields, path),
            (Type::Free, Shape::Map(_)) => self.free(node, path),
            (Type::Map(ty), Shape::Map(_)) => {
                self.map(node, path, |this, node, path| match &**ty {
                    Type::Scalar(scalar) if node.is_null() => scalar.zero(),
                    _ => this.typed(node, ty, path),
                })
            }
            (Type::List(ty, _), Shape::List(items)) => self.list(items, ty, path),
            (Type::Scalar(Scalar::Arg), Shape::List(items)) => {
                self.require(Contract::V1_13, "a list of values", node.line, path);
                self.list(items, &Type::Scalar(Scalar::Text), path)
            }
            (Type::Scalar(scalar), _) => {
                match node.scalar().and_then(|(text, plain)| scalar.read(text, &plain)) {
                    Some(value) => value,
                    None => self.misfit(node, &scalar.description(), path),
                }
            }
            (Type::List(..), _) => self.misfit(node, "a list", path),
            _ => self.misfit(node, "a mapping", path),
        }
    }

    /// Data with no schema, whose scalars mean what YAML says.
    pub fn free(&mut self, node: &Node, path: &Path<'_>) -> Value {
        self.untyped(node, path, Self::free, |text, plain| match plain {
            Plain::Null => Value::Null,
            Plain::Bool(flag) => Value::Bool(flag),
            Plain::Int(number) => Value::Int(number),
            Plain::Float(number) => Value::float(number),
            Plain::Date => Value::Bare(text.into()),
            Plain::Text => text.into(),
        })
    }

    /// Data whose schema only the node knows. `1.10` keeps its spelling, for the field may be text.
    pub fn verbatim(&mut self, node: &Node, path: &Path<'_>) -> Value {
        self.untyped(node, path, Self::verbatim, |text, plain| match plain {
            Plain::Null => Value::Null,
            Plain::Bool(flag) if flag.to_string() == text => Value::Bool(flag),
            Plain::Int(number) if number.to_string() == text => Value::Int(number),
            Plain::Text => text.into(),
            _ => Value::Bare(text.into()),
        })
    }

    pub fn require(&mut self, since: Contract, what: &str, line: Option<usize>, path: &Path<'_>) {
        if let Some(release) = self.release.filter(|release| *release < since) {
            self.note(
                format!("{what} needs Talos {since}, but the install image is for {release}"),
                line,
                path,
            );
        }
    }

    fn untyped(
        &mut self,
        node: &Node,
        path: &Path<'_>,
        child: fn(&mut Self, &Node, &Path<'_>) -> Value,
        scalar: fn(&str, Plain) -> Value,
    ) -> Value {
        match (&node.shape, node.scalar()) {
            (_, Some((text, plain))) => scalar(text, plain),
            (Shape::List(items), _) => Value::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(i, item)| child(self, item, &Path::Index(path, i)))
                    .collect(),
            ),
            _ => self.map(node, path, child),
        }
    }

    fn record(&mut self, entries: &[Entry], fields: &[Field], path: &Path<'_>) -> Value {
        let mut record = Map::new();
        let (parent, mut last_known) = (path, None);
        for Entry { key, line, value, .. } in entries {
            let path = Path::Key(parent, key);
            let value = match fields.iter().find(|field| field.name == &**key) {
                Some(field) => {
                    last_known = Some(field.name);
                    self.require(field.since, "this field", *line, &path);
                    self.typed(value, &field.ty, &path)
                }
                None if self.quotes_any_key || may_quote(key, fields) => {
                    self.note(unknown_key(key, fields), *line, &path);
                    self.verbatim(value, &path)
                }
                None => {
                    let after = last_known.map(|name| format!(" after `{name}`"));
                    let near = suggestion(key, fields.iter().map(|field| field.name));
                    let message =
                        format!("unknown key{}{NOT_SHOWN}{near}", after.unwrap_or_default());
                    self.note(message, *line, parent);
                    self.verbatim(value, parent)
                }
            };
            if !value.is_null() {
                record.insert(key.to_string(), value);
            }
        }
        Value::Map(record)
    }

    fn list(&mut self, items: &[Node], ty: &Type, path: &Path<'_>) -> Value {
        let items = items.iter().enumerate().filter(|(_, item)| !item.is_null());
        Value::List(
            items.map(|(index, item)| self.typed(item, ty, &Path::Index(path, index))).collect(),
        )
    }

    /// A map's own keys win over those that `<<` brings, and earlier sources win over later ones.
    fn map(
        &mut self,
        node: &Node,
        path: &Path<'_>,
        child: impl Fn(&mut Self, &Node, &Path<'_>) -> Value,
    ) -> Value {
        let mut map = Map::with_capacity(node.entries().len());
        let mut sources = vec![node];
        while let Some(source) = sources.pop() {
            if !matches!(source.shape, Shape::Map(_)) {
                self.note("`<<` takes a mapping or a list of mappings".into(), source.line, path);
            }
            for Entry { key, merges, value, .. } in source.entries() {
                match &value.shape {
                    Shape::List(items) if *merges => sources.extend(items.iter().rev()),
                    _ if *merges => sources.push(value),
                    _ => {
                        _ = map
                            .entry(key.to_string())
                            .or_insert_with(|| child(self, value, &Path::Key(path, key)))
                    }
                }
            }
        }
        Value::Map(map)
    }

    fn misfit(&mut self, node: &Node, expected: &str, path: &Path<'_>) -> Value {
        let found = match &node.shape {
            Shape::Scalar { .. } => String::new(),
            Shape::List(_) => ", but found a list".into(),
            Shape::Map(entries) => match entries.iter().find(|entry| entry.key.ends_with("$patch"))
            {
                Some(_) => format!(", but found a mapping; {ONLY_DIRECTIVE}"),
                None => ", but found a mapping".into(),
            },
        };
        self.note(format!("expected {expected}{found}"), node.line, path);
        self.verbatim(node, path)
    }

    fn note(&mut self, message: String, line: Option<usize>, path: &Path<'_>) {
        const MOST: usize = 100;
        if self.problems.len() < MOST {
            self.problems.push(ConfigError::new(message).on_line(line).at(path));
        }
    }
}

pub(crate) const NOT_SHOWN: &str = " (not shown, as it may be part of a secret)";
const ONLY_DIRECTIVE: &str = "the only directive is `$patch: delete`, with one `$`";

fn unknown_key(key: &str, fields: &[Field]) -> String {
    if key == "<<" {
        return "Talos allows the merge key `<<` only in free-form maps, and this map has fixed \
                fields"
            .into();
    }
    if key.ends_with("$patch") {
        return format!("unknown key; {ONLY_DIRECTIVE}");
    }
    // The commonest slip after a typo is a line that is indented too little.
    let hint = match (
        fields.iter().find(|field| field.ty.field(key).is_some()),
        suggestion(key, fields.iter().map(|f| f.name)),
    ) {
        (Some(parent), near) if near.is_empty() => {
            format!("; does it belong under `{}`?", parent.name)
        }
        (_, near) => near,
    };
    format!("unknown key{hint}")
}
