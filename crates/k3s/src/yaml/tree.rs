//! Text to a tree that keeps each key's place and each value's spelling.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use serde_saphyr::granit_parser::{self, Event, Marker, Parser, ScalarStyle, Span, Tag};
use slipway_api::{Error, Kind, Result};

use super::limits::{Limits, Weight};
use super::syntax::{UNKNOWN_TAG, explain};

const KNOWN_TAGS: [&str; 14] = [
    "binary",
    "bool",
    "float",
    "int",
    "map",
    "merge",
    "null",
    "omap",
    "pairs",
    "seq",
    "set",
    "str",
    "timestamp",
    "value",
];

#[derive(Clone, Copy, Default)]
pub struct Place {
    line: usize,
    column: usize,
}

/// Cloning is cheap, so an alias costs nothing.
#[derive(Clone, Default)]
pub struct Node {
    pub place: Place,
    pub shape: Shape,
}

#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Null,
    /// As it was typed, if it has no quotes.
    Scalar(Rc<str>),
    List(Rc<[Node]>),
    /// With the entries that `<<` brings.
    Map(Rc<[Entry]>),
}

#[derive(Clone)]
pub struct Entry {
    pub name: Rc<str>,
    pub value: Node,
    key: Key,
}

/// How a key was written.
#[derive(Clone, Copy)]
struct Key {
    place: Place,
    /// What follows the colon reads as a comment or an anchor.
    precedes_mark: bool,
}

/// The documents of a text.
#[derive(Default)]
pub struct Tree {
    pub documents: Vec<Node>,
    unknown_tag: Option<Place>,
    key_without_colon: Option<Place>,
}

struct Builder<'a> {
    text: &'a str,
    limits: &'a Limits,
    tree: Tree,
    open: Vec<Collection>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
}

struct Collection {
    place: Place,
    anchor: usize,
    weight: Weight,
    is_map: bool,
    children: Vec<Node>,
    keys: Vec<Key>,
}

impl Place {
    pub fn error(self, message: impl fmt::Display) -> Error {
        Error::invalid(format!("{self}: {message}"))
    }
}

impl From<Marker> for Place {
    fn from(marker: Marker) -> Self {
        Self { line: marker.line(), column: marker.col() + 1 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Null)
    }

    pub fn text(&self) -> Option<&str> {
        if let Shape::Scalar(text) = &self.shape { Some(text) } else { None }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.name == name).map(|entry| &entry.value)
    }
}

impl Entry {
    pub fn place(&self) -> Place {
        self.key.place
    }

    /// The key in backticks, if it is `known` but for a slip or two. Any other unknown key may be
    /// a piece of a secret that lacks its quotes, and is told by the known key before it.
    pub fn describe_unknown(&self, known: Option<&str>, previous: Option<&str>) -> String {
        let letters = |text: &str| text.replace(['-', '_', '+'], "").to_lowercase();
        let is_word = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_+".contains(c));
        let is_typo = |known: &str| {
            strsim::osa_distance(&letters(&self.name), &letters(known)) <= (known.len() / 3).min(2)
        };
        if is_word && known.is_some_and(is_typo) {
            return format!("`{}`", self.name);
        }
        let after = previous.map(|name| format!(" after `{name}`")).unwrap_or_default();
        format!("the key{after} (not shown, as it may be part of a secret)")
    }

    /// For a secret, which may start with any character.
    pub fn check_not_swallowed(&self) -> Result<()> {
        match self.key.precedes_mark && self.value.is_null() {
            true => Err(self.key.place.error(format_args!(
                "`{}` is empty; put quotes around a value that starts with `#` or `&`",
                self.name
            ))),
            false => Ok(()),
        }
    }
}

impl Tree {
    pub fn read(text: &str, limits: &Limits) -> Result<Self> {
        limits.check(Weight { bytes: text.len(), ..Weight::default() }).map_err(Error::invalid)?;
        let text = slipway_input::decode(text.as_bytes())
            .map_err(|cause| Error::from_cause(Kind::Invalid, cause).context("invalid YAML"))?;
        let (tree, open, anchors, total) = Default::default();
        let mut builder = Builder { text, limits, tree, open, anchors, total };
        let options = granit_parser::options! { emit_comments: false };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                Place::from(*error.marker()).error(explain(&error, text, limits))
            })?;
            builder.take(event, span)?;
        }
        builder.tree.documents.retain(|document| !document.is_null());
        Ok(builder.tree)
    }

    /// k3s drops a tag that it does not know, and with it the start of the value.
    pub fn check_tags(&self) -> Result<()> {
        self.unknown_tag.map_or(Ok(()), |place| Err(place.error(UNKNOWN_TAG)))
    }

    /// `{a:b}` is one key with no value, and `{a: b,c}` cuts the value short.
    pub fn check_colons(&self) -> Result<()> {
        let cause = "this text is read as a key with no value; put a space after each `:`, and \
                     quotes around a value that has a comma";
        self.key_without_colon.map_or(Ok(()), |place| Err(place.error(cause)))
    }
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<()> {
        let place = Place::from(span.start);
        let is_plain = matches!(event.scalar(), Some((_, style)) if is_plain(style));
        if event.tag().is_some_and(|tag| !is_known(tag, is_plain)) {
            self.tree.unknown_tag.get_or_insert(place);
        }
        if event.is_node() {
            self.note_key(span);
        }
        match event {
            Event::Scalar { value, anchor_id, tag, .. } => {
                let weight = Weight { values: 1, bytes: value.len(), depth: 0 };
                self.count(weight, place)?;
                let is_text = !is_plain || tag.is_some_and(|it| it.is_yaml_core_schema_tag("str"));
                let shape = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if !is_text => Shape::Null,
                    text => Shape::Scalar(text.into()),
                };
                self.attach(Node { place, shape }, weight, anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let known = self.anchors.get(&anchor_id).cloned();
                let (node, weight) = known
                    .ok_or_else(|| place.error("an alias refers to the value that contains it"))?;
                self.count(weight, place)?;
                self.attach(node, weight, 0);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let weight = Weight { values: 1, bytes: 0, depth: 1 };
                self.count(weight, place)?;
                let is_map = matches!(event, Event::MappingStart { .. });
                let (children, keys) = Default::default();
                self.open.push(Collection {
                    place,
                    anchor: anchor_id,
                    weight,
                    is_map,
                    children,
                    keys,
                });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let done = self.open.pop().expect("the parser ends only what it started");
                let shape = match done.is_map {
                    true => Shape::Map(pair_up(&done)?.into()),
                    false => Shape::List(done.children.into()),
                };
                self.attach(Node { place: done.place, shape }, done.weight, done.anchor);
            }
            _ => {}
        }
        Ok(())
    }

    /// If the node that starts here is a key, notes what follows it.
    fn note_key(&mut self, span: Span) {
        let is_key =
            |parent: &&mut Collection| parent.is_map && parent.children.len().is_multiple_of(2);
        let Some(parent) = self.open.last_mut().filter(is_key) else { return };
        let rest = span.end.byte_offset().and_then(|end| self.text.get(end..));
        let after_colon = rest.unwrap_or(":").trim_start().strip_prefix(':');
        let key = Key {
            place: span.start.into(),
            precedes_mark: after_colon
                .is_some_and(|it| it.trim_start_matches([' ', '\t']).starts_with(['#', '&'])),
        };
        if after_colon.is_none() {
            self.tree.key_without_colon.get_or_insert(key.place);
        }
        parent.keys.push(key);
    }

    fn count(&mut self, weight: Weight, place: Place) -> Result<()> {
        self.total.hold(weight, self.open.len());
        self.limits.check(self.total).map_err(|cause| place.error(cause))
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
            None => self.tree.documents.push(node),
        }
    }
}

fn is_plain(style: ScalarStyle) -> bool {
    matches!(style, ScalarStyle::Plain { .. })
}

/// A lone `!` is harmless before quotes, where some programs write it.
fn is_known(tag: &Tag, is_plain: bool) -> bool {
    match tag.suffix_in_namespace("tag:yaml.org,2002:") {
        Some(name) => KNOWN_TAGS.contains(&&*name),
        None => tag.original() == "!" && !is_plain,
    }
}

/// A map's own keys win over those that `<<` brings, and earlier sources win over later ones.
fn pair_up(map: &Collection) -> Result<Vec<Entry>> {
    let (mut entries, mut sources) = (Vec::<Entry>::new(), Vec::new());
    let mut names = HashSet::new();
    for (pair, &key) in map.children.chunks_exact(2).zip(&map.keys) {
        let name = match &pair[0].shape {
            Shape::Scalar(name) => name.clone(),
            _ => {
                return Err(key
                    .place
                    .error("a key must be text; is a `{{ template }}` left unfilled?"));
            }
        };
        match (&*name, &pair[1].shape) {
            ("<<", Shape::List(items)) => sources.extend(items.iter()),
            ("<<", _) => sources.push(&pair[1]),
            _ if names.insert(name.clone()) => {
                entries.push(Entry { name, key, value: pair[1].clone() })
            }
            _ => {
                let first = entries.iter().find(|it| it.name == name).map_or(key, |it| it.key);
                return Err(key
                    .place
                    .error(format_args!("duplicate key, first set at {}", first.place)));
            }
        }
    }
    for source in sources {
        if !matches!(source.shape, Shape::Map(_) | Shape::Null) {
            return Err(source.place.error("`<<` takes a map or a list of maps"));
        }
        entries.extend(source.entries().iter().filter(|it| names.insert(it.name.clone())).cloned());
    }
    Ok(entries)
}
