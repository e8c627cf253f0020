//! A strategic patch: a partial config, whose documents pair up with the config's.

use std::collections::{HashMap, HashSet};

use super::{delete::Delete, merge::Merger};
use crate::{
    ConfigError, Contract, MachineConfig, Result, Warning,
    document::{Document, Id, name_clash},
    error::Path,
    schema::{Decoder, Type},
    value::Value,
    yaml::{Node, Shape},
};

#[derive(Clone)]
pub struct Strategic {
    parts: Vec<Part>,
}

/// One document of the patch.
#[derive(Clone)]
struct Part {
    id: Id,
    line: Option<usize>,
    deletes: Vec<Delete>,
    /// What is left to merge once the deletes are taken out.
    body: Option<Value>,
    /// The tree that `body` came from, for the lines in messages.
    source: Node,
}

impl Strategic {
    pub fn read(nodes: &[Node]) -> Result<Self> {
        let is_empty = |node: &&Node| node.entries().iter().all(|entry| &*entry.key == "version");
        let mut parts = Vec::new();
        for node in nodes {
            let id = Id::of(node)?;
            if is_empty(&node) {
                continue;
            }
            let (deletes, rest) = Delete::extract(&id, node)?;
            let mut decoder = Decoder::default();
            let body =
                rest.as_ref().map(|rest| Document::decode(id.clone(), rest, &mut decoder).body);
            decoder.finish()?;
            parts.push(Part {
                id,
                line: node.line,
                deletes,
                body,
                source: rest.unwrap_or_else(|| node.clone()),
            });
        }
        match nodes.first() {
            Some(first) if parts.is_empty() => Err(ConfigError::new(
                "the patch sets nothing; leave it out, or make it an empty string",
            )
            .on_line(first.line)),
            _ => Ok(Self { parts }),
        }
    }

    pub fn apply(&self, config: &mut MachineConfig, rules: Contract) -> Result<Vec<Warning>> {
        if self.parts.is_empty() {
            return Ok(Vec::new());
        }
        let mut merged = HashSet::new();
        let mut repeats =
            self.parts.iter().filter(|part| part.body.is_some() && !merged.insert(&part.id));
        if let Some(part) = repeats.next().filter(|_| rules < Contract::V1_14) {
            return Err(part.id.repeated().on_line(part.line));
        }

        let mut places: HashMap<_, _> =
            config.documents.iter().map(|document| document.id.clone()).zip(0..).collect();
        let mut documents: Vec<_> = config.documents.drain(..).map(Some).collect();
        let mut warnings = Vec::new();
        // Talos runs every delete in the main document before it merges into that document.
        let (early, late): (Vec<_>, Vec<_>) =
            self.parts.iter().partition(|part| part.id.is_main() && part.body.is_none());
        for part in early.into_iter().chain(late) {
            let mut document =
                places.get(&part.id).and_then(|&place: &usize| documents[place].take());
            let place = places.get(&part.id).copied().filter(|_| document.is_some());
            warnings.extend(part.apply(&mut document, rules)?.into_iter().map(Warning));
            match place {
                Some(place) => documents[place] = document,
                None => {
                    places.insert(part.id.clone(), documents.len());
                    documents.push(document);
                }
            }
        }
        config.documents = documents.into_iter().flatten().map(Document::settled).collect();
        config.documents.sort_by_key(|document| !document.id.is_main());
        config.unsettled_main = None;
        match name_clash(&config.documents) {
            Some((id, clash)) => Err(clash
                .on_line(self.parts.iter().find(|part| part.id == *id).and_then(|part| part.line))),
            None => Ok(warnings),
        }
    }
}

impl Part {
    fn apply(&self, slot: &mut Option<Document>, rules: Contract) -> Result<Vec<ConfigError>> {
        let label = self.id.label();
        let locate = |error: ConfigError| {
            let line = line_of(&self.source, &Path::Root(&label), &error.path).or(self.line);
            error.on_line(line)
        };
        let mut notes = Vec::new();
        for delete in &self.deletes {
            match slot {
                None => notes.push(
                    ConfigError::new("the config has no such document, so nothing is deleted")
                        .at(&label),
                ),
                Some(_) if delete.is_whole_document() => *slot = None,
                Some(document) => delete.apply(document)?,
            }
        }
        if let Some(body) = &self.body {
            notes.extend(self.id.unknown());
            let only_names_itself =
                body.entries().all(|(key, _)| matches!(key, "apiVersion" | "kind" | "name"));
            match slot {
                Some(document) => {
                    let mut merger = Merger { rules, notes: &mut notes };
                    let ty = self.id.ty().unwrap_or(&Type::Free);
                    merger
                        .merge(&mut document.body, body, ty, &Path::Root(&label))
                        .map_err(locate)?;
                }
                None if only_names_itself && !self.deletes.is_empty() => {}
                None => *slot = Some(Document { id: self.id.clone(), body: body.clone() }),
            }
        }
        Ok(notes.into_iter().map(locate).collect())
    }
}

/// The line of the deepest part of `node` that lies on the way to `target`.
fn line_of(node: &Node, path: &Path<'_>, target: &str) -> Option<usize> {
    let descend = |child: &Node, line: Option<usize>, path: Path<'_>| {
        let rest = target.strip_prefix(&path.to_string())?;
        (rest.is_empty() || rest.starts_with(['.', '[']))
            .then(|| line_of(child, &path, target).or(line))?
    };
    match &node.shape {
        Shape::List(items) => items
            .iter()
            .enumerate()
            .find_map(|(i, item)| descend(item, item.line, Path::Index(path, i))),
        _ => node
            .entries()
            .iter()
            .find_map(|entry| descend(&entry.value, entry.line, Path::Key(path, &entry.key))),
    }
}
