//! A VM's arguments, kept by path so that an edit can set or remove any of them.

use std::collections::{BTreeMap, BTreeSet};

use super::schema::Schema;

/// A path such as `disk:scsi1.speed.read` leads through blocks. A label tells blocks of a kind apart.
#[derive(Clone)]
pub struct Hcl {
    pub schema: &'static Schema,
    values: BTreeMap<String, String>,
    blocks: BTreeSet<String>,
}

impl Hcl {
    pub fn new(schema: &'static Schema) -> Self {
        let mut hcl = Self { schema, values: BTreeMap::new(), blocks: BTreeSet::new() };
        schema.basics.iter().for_each(|(path, value)| hcl.set(path, value));
        hcl
    }

    pub fn get(&self, path: &str) -> Option<&str> {
        self.values.get(path).map(String::as_str)
    }

    /// The value without its quotes.
    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path).map(|value| value.trim_matches('"'))
    }

    pub fn set(&mut self, path: &str, value: &str) {
        for (end, _) in path.match_indices('.') {
            let block = &path[..end];
            if self.blocks.insert(block.into()) {
                let own = block.rsplit('.').next().unwrap();
                let (kind, label) = own.split_once(':').unwrap_or((own, ""));
                for (name, value) in (self.schema.essentials)(kind, label) {
                    self.set(&format!("{block}.{name}"), &value);
                }
            }
        }
        self.values.insert(path.into(), value.into());
    }

    /// Removes an argument, or a block with all that is in it.
    pub fn remove(&mut self, path: &str) {
        let stays = |other: &String| other != path && !other.starts_with(&format!("{path}."));
        self.values.retain(|other, _| stays(other));
        self.blocks.retain(stays);
    }

    /// The labels of the blocks of one kind, in the order in which they are written.
    pub fn labels(&self, kind: &str) -> Vec<&str> {
        let labels = self.blocks.iter().filter_map(|it| it.strip_prefix(kind)?.strip_prefix(':'));
        labels.filter(|label| !label.contains('.')).collect()
    }

    pub fn has_block(&self, block: &str) -> bool {
        self.blocks.contains(block)
    }

    pub fn render(&self, resource_type: &str) -> String {
        format!("resource \"{resource_type}\" \"a\" {{\n{}}}\n", self.body(""))
    }

    fn body(&self, prefix: &str) -> String {
        let child = |path: &str| Some(path.strip_prefix(prefix)?.to_owned());
        let child = |path| child(path).filter(|name| !name.contains('.'));
        let arguments = (self.values.iter())
            .filter_map(|(path, value)| Some(format!("{} = {value}\n", child(path)?)));
        let blocks = self.blocks.iter().filter_map(|path| {
            let kind = child(path)?.split(':').next()?.to_owned();
            Some(format!("{kind} {{\n{}}}\n", self.body(&format!("{path}."))))
        });
        arguments.chain(blocks).collect()
    }
}
