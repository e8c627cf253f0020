//! Text to a tree that keeps each scalar's spelling and line, since its type depends on its field.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::{
    Plain, resolve,
    slips::{Slips, unknown_tag},
};
use crate::{
    ConfigError, Result,
    limits::{MAX_BYTES, Weight},
    schema,
    value::Value,
};

/// Cloning is cheap, so an alias costs nothing until the limits have been checked.
#[derive(Clone)]
pub(crate) struct Node {
    pub line: Option<usize>,
    pub shape: Shape,
}

#[derive(Clone)]
pub(crate) enum Shape {
    Scalar { text: Arc<str>, quoted: bool },
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Arc<str>,
    pub line: Option<usize>,
    /// Whether this is the merge key, a bare `<<`.
    pub merges: bool,
    pub value: Node,
}

impl Node {
    /// A scalar's text, and what it means when no type is known.
    pub fn scalar(&self) -> Option<(&str, Plain)> {
        match &self.shape {
            Shape::Scalar { text, quoted } => {
                Some((text, if *quoted { Plain::Text } else { resolve(text) }))
            }
            _ => None,
        }
    }

    /// The text of a scalar that is not null.
    pub fn text(&self) -> Option<&str> {
        self.scalar().filter(|(_, plain)| !matches!(plain, Plain::Null)).map(|(text, _)| text)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.scalar(), Some((_, Plain::Null)))
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.key == key).map(|entry| &entry.value)
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        let bare = |text: &str| Shape::Scalar { text: text.into(), quoted: false };
        let shape = match value {
            Value::Null => bare("null"),
            Value::Bool(flag) => bare(&flag.to_string()),
            Value::Int(number) => bare(&number.to_string()),
            Value::Bare(text) => bare(text),
            Value::Text(text) => Shape::Scalar { text: text.as_str().into(), quoted: true },
            Value::List(items) => Shape::List(items.iter().map(Node::from).collect()),
            Value::Map(_) => Shape::Map(
                value
                    .entries()
                    .map(|(key, value)| Entry {
                        key: key.into(),
                        line: None,
                        merges: false,
                        value: value.into(),
                    })
                    .collect(),
            ),
        };
        Node { line: None, shape }
    }
}

/// The documents of a text, without the empty ones.
pub(crate) fn read(text: &str) -> Result<Vec<Node>> {
    build(text, None)
}

/// The same, but it refuses the slips that YAML allows and that change a value.
pub(crate) fn read_patch(text: &str) -> Result<Vec<Node>> {
    build(text, Some(Slips::new(slipway_input::text(text))))
}

fn build(text: &str, mut slips: Option<Slips<'_>>) -> Result<Vec<Node>> {
    if text.len() > MAX_BYTES {
        return Err(ConfigError::new(format!("exceeds the limit of {} MiB", MAX_BYTES >> 20)));
    }
    // The parser takes a NUL for the end of the text, and would drop what follows.
    if let Some(at) = text.find('\0') {
        return Err(ConfigError::new("invalid YAML: a NUL character")
            .on_line(text[..at].matches('\n').count() + 1));
    }
    let mut tree = Tree::default();
    for event in Parser::new_from_str(slipway_input::text(text)) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text))?;
        let line = span.start.line();
        if let Some(slips) = &mut slips {
            slips
                .check(&event, span)
                .map_err(|error| ConfigError { line: error.line.or(Some(line)), ..error })?;
        }
        tree.take(event, line)
            .map_err(|error| ConfigError { line: error.line.or(Some(line)), ..error })?;
    }
    tree.documents.retain(|document| !document.is_null());
    Ok(tree.documents)
}

/// The only document of a text; null if there is none.
pub(crate) fn read_one(text: &str) -> Result<Node> {
    let mut documents = read(text)?.into_iter();
    let first = documents.next().unwrap_or_else(|| Node::from(&Value::Null));
    match documents.next() {
        Some(second) => {
            Err(ConfigError::new("expected one YAML document, but a second starts here")
                .on_line(second.line))
        }
        None => Ok(first),
    }
}

fn syntax_error(error: &ScanError, text: &str) -> ConfigError {
    let line = error.marker().line();
    // The parser often notices a line after the cause.
    let mut near = text.lines().skip(line.saturating_sub(2)).take(2);
    let hint = if near.any(|line| line.contains('\u{a0}')) {
        "; this line or the one before has a no-break space, which is not a space in YAML"
    } else if error.info().starts_with("invalid indentation") {
        "; inside brackets, braces or quotes, indent each further line more than the key"
    } else {
        ""
    };
    let is_fence = text.lines().nth(line.saturating_sub(1)).is_some_and(|it| it.starts_with("```"));
    let cause = match error.info() {
        _ if is_fence => "this is a Markdown code fence; take it out",
        // The character may be the first of a password.
        info if info.starts_with("unexpected character") => {
            "a value cannot start with this character; put quotes around it"
        }
        info => info,
    };
    ConfigError::new(format!("invalid YAML: {cause}{hint}")).on_line(line)
}

#[derive(Default)]
struct Tree {
    documents: Vec<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
}

struct Collection {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
    weight: Weight,
}

impl Tree {
    fn take(&mut self, event: Event<'_>, line: usize) -> Result<()> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let weight = Weight::scalar(text.len());
                self.count(weight)?;
                let shape = scalar(&text, style, tag.as_deref())?;
                self.attach(Node { line: Some(line), shape }, weight, anchor);
            }
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (node, weight) = known.ok_or_else(|| {
                    ConfigError::new("an alias lies inside the value that it names")
                })?;
                self.count(weight)?;
                self.attach(node, weight, 0);
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                self.count(Weight::COLLECTION)?;
                self.open.push(Collection {
                    line,
                    anchor,
                    children: Vec::new(),
                    weight: Weight::COLLECTION,
                });
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let done = self.open.pop().expect("the parser ends only what it started");
                let shape = match event {
                    Event::SequenceEnd => Shape::List(done.children.into()),
                    _ => Shape::Map(pair_up(&done.children)?),
                };
                self.attach(Node { line: Some(done.line), shape }, done.weight, done.anchor);
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, weight: Weight) -> Result<()> {
        self.total.hold(weight, self.open.len());
        self.total.check()
    }

    fn attach(&mut self, node: Node, weight: Weight, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.weight.hold(weight, 1);
                parent.children.push(node);
            }
            None => self.documents.push(node),
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Shape> {
    let quoted = match tag.map(|tag| (tag.is_yaml_core_schema(), tag.suffix.as_str())) {
        None => style != ScalarStyle::Plain,
        Some((true, "str")) => true,
        Some((true, "int" | "float" | "bool" | "null" | "timestamp")) => false,
        Some((true, "binary")) => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            let text = text
                .ok_or_else(|| ConfigError::new("a !!binary value must be base64 of UTF-8 text"))?;
            return Ok(Shape::Scalar { text: text.into(), quoted: true });
        }
        Some(_) => return Err(unknown_tag()),
    };
    Ok(Shape::Scalar { text: text.into(), quoted })
}

fn pair_up(children: &[Node]) -> Result<Arc<[Entry]>> {
    let mut seen = HashSet::with_capacity(children.len() / 2);
    let entry = |pair: &[Node]| {
        let line = pair[0].line;
        let Shape::Scalar { text, quoted } = &pair[0].shape else {
            return Err(ConfigError::new(
                "a key must be text; is a `{{ template }}` left unfilled?",
            )
            .on_line(line));
        };
        if !seen.insert(text.clone()) {
            let name = if schema::is_field_name(text) { text } else { "" };
            return Err(ConfigError::new("this key is repeated").on_line(line).at(name));
        }
        Ok(Entry {
            key: text.clone(),
            line,
            merges: !quoted && &**text == "<<",
            value: pair[1].clone(),
        })
    };
    children.chunks_exact(2).map(entry).collect()
}
