//! The top-level blocks, and what each depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use hcl_edit::expr::{Expression, Traversal, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{Visit, visit_traversal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResourceMode {
    Managed,
    Data,
    Ephemeral,
}

/// A `resource`, `data` or `ephemeral` block.
pub struct Declared {
    /// Such as `proxmox_vm.a` or `data.proxmox_version.this`.
    pub address: String,
    pub mode: ResourceMode,
    pub type_name: String,
    pub count: Option<Expression>,
    pub for_each: Option<Expression>,
    /// Without the meta-arguments.
    pub body: Body,
    /// What the block itself mentions, as [`references`] names it.
    pub mentions: BTreeSet<String>,
}

#[derive(Default)]
pub struct Module {
    pub resources: BTreeMap<String, Declared>,
    pub providers: BTreeMap<String, Body>,
    pub locals: BTreeMap<String, Expression>,
    /// Their defaults.
    pub variables: BTreeMap<String, Option<Expression>>,
    pub outputs: BTreeMap<String, Expression>,
    /// The ID for each address.
    pub imports: BTreeMap<String, Expression>,
    /// The old address for each new one.
    pub moves: BTreeMap<String, String>,
}

impl Module {
    pub fn load(folder: &Path) -> Self {
        let mut config = Self::default();
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.extension().is_some_and(|extension| extension == "tf") {
                let text = fs::read_to_string(&path).unwrap();
                let file: Body = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
                for block in file.into_blocks() {
                    let labels: Vec<_> = block.labels.iter().map(|label| label.as_str()).collect();
                    config.add(block.ident.as_str(), &labels, block.body);
                }
            }
        }
        config
    }

    fn add(&mut self, kind: &str, labels: &[&str], mut body: Body) {
        let mentions = references(|finder| finder.visit_body(&body));
        let is_plain = !body.has_blocks("lifecycle")
            && !body.has_attribute("provider")
            && !body.has_attribute("alias");
        assert!(is_plain, "the driver has no `lifecycle` and no aliases; use a real CLI");
        let mut take = |name| body.remove_attribute(name).map(|attribute| attribute.value);
        let address_in = |value: Option<Expression>| value.unwrap().to_string().trim().to_owned();
        let (mode, prefix) = match (kind, labels) {
            ("resource", [_, _]) => (ResourceMode::Managed, ""),
            ("data", [_, _]) => (ResourceMode::Data, "data."),
            ("ephemeral", [_, _]) => (ResourceMode::Ephemeral, "ephemeral."),
            ("terraform", []) => return,
            ("provider", [name]) => return insert_new(&mut self.providers, name, body),
            ("variable", [name]) => return insert_new(&mut self.variables, name, take("default")),
            ("output", [name]) => {
                return insert_new(&mut self.outputs, name, take("value").unwrap());
            }
            ("import", []) => {
                return insert_new(&mut self.imports, &address_in(take("to")), take("id").unwrap());
            }
            ("moved", []) => {
                return insert_new(
                    &mut self.moves,
                    &address_in(take("to")),
                    address_in(take("from")),
                );
            }
            ("locals", []) => {
                for local in body.into_attributes() {
                    insert_new(&mut self.locals, local.key.as_str(), local.value);
                }
                return;
            }
            _ => panic!(
                "the driver has no `{kind}` block with the labels {labels:?}; use a real CLI"
            ),
        };
        let address = format!("{prefix}{}", labels.join("."));
        let (count, for_each, _) = (take("count"), take("for_each"), take("depends_on"));
        let type_name = labels[0].into();
        let declared =
            Declared { address: address.clone(), mode, type_name, count, for_each, body, mentions };
        insert_new(&mut self.resources, &address, declared);
    }

    /// The resources that must be done first: those that it or its provider's block mentions,
    /// through any number of locals.
    pub fn dependencies(&self, declared: &Declared) -> BTreeSet<String> {
        let provider = self.providers.get(declared.type_name.split('_').next().unwrap());
        let mut open =
            references(|finder| provider.into_iter().for_each(|it| finder.visit_body(it)));
        open.extend(declared.mentions.iter().cloned());
        let mut seen = BTreeSet::new();
        while let Some(name) = open.pop_first() {
            let local = name.strip_prefix("local.").and_then(|name| self.locals.get(name));
            if let (true, Some(local)) = (seen.insert(name), local) {
                open.extend(references(|finder| finder.visit_expr(local)));
            }
        }
        seen.retain(|name| self.resources.contains_key(name));
        seen
    }
}

fn insert_new<T>(map: &mut BTreeMap<String, T>, name: &str, value: T) {
    assert!(map.insert(name.into(), value).is_none(), "`{name}` is declared twice");
}

/// The named thing that a traversal starts at, such as `local.a` or `data.a.b`, and how many of its
/// steps that takes.
pub fn reference(traversal: &Traversal) -> Option<(String, usize)> {
    let mut name = traversal.expr.as_variable()?.as_str().to_owned();
    let steps = if ["data", "ephemeral"].contains(&&*name) { 2 } else { 1 };
    for step in traversal.operators.get(..steps)? {
        let TraversalOperator::GetAttr(part) = step.value() else { return None };
        name = format!("{name}.{}", part.as_str());
    }
    Some((name, steps))
}

struct Finder(BTreeSet<String>);

impl Visit for Finder {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        self.0.extend(reference(traversal).map(|(name, _)| name));
        visit_traversal(self, traversal);
    }
}

fn references(visit: impl FnOnce(&mut Finder)) -> BTreeSet<String> {
    let mut finder = Finder(BTreeSet::new());
    visit(&mut finder);
    finder.0
}
