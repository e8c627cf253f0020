use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use slipway_plugin::Value;

use crate::state::{Address, State};
use crate::values::{entries, to_json, unknown_marks, untyped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Nothing,
    Create,
    /// A data source that must wait for the apply.
    Read,
    Update,
    Replace,
    Delete,
}

#[derive(Clone)]
pub struct PlannedChange {
    pub action: Action,
    pub before: Value,
    pub after: Value,
    pub private: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct SavedPlan {
    /// As refreshed.
    pub state: State,
    pub changes: BTreeMap<Address, PlannedChange>,
    pub imports: BTreeSet<Address>,
    pub has_moves_or_new_outputs: bool,
    pub is_destroy: bool,
}

impl Action {
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::Replace)
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::Replace)
    }

    fn words(self) -> &'static [&'static str] {
        match self {
            Self::Nothing => &["no-op"],
            Self::Create => &["create"],
            Self::Read => &["read"],
            Self::Update => &["update"],
            Self::Replace => &["delete", "create"],
            Self::Delete => &["delete"],
        }
    }
}

impl SavedPlan {
    pub fn is_empty(&self) -> bool {
        self.changes.values().all(|change| change.action == Action::Nothing)
            && self.imports.is_empty()
            && !self.has_moves_or_new_outputs
    }

    /// Such as `1 added, 0 changed, 0 destroyed`, given the four verbs.
    pub fn tally(&self, [imported, added, changed, destroyed]: [&str; 4]) -> String {
        let count =
            |is: fn(Action) -> bool| self.changes.values().filter(|it| is(it.action)).count();
        let imports = match self.imports.len() {
            0 => String::new(),
            count => format!("{count} {imported}, "),
        };
        let (creates, deletes) = (count(Action::creates), count(Action::deletes));
        let updates = count(|action| action == Action::Update);
        format!("{imports}{creates} {added}, {updates} {changed}, {deletes} {destroyed}")
    }

    /// A line for each change. It names the attributes, and shows no value.
    pub fn outline(&self) -> impl Iterator<Item = String> {
        self.changes.iter().filter(|(_, it)| it.action != Action::Nothing).map(
            |(address, change)| {
                let differs = |(name, after): &(&String, &Value)| change.before.get(name) != *after;
                let names: Vec<_> = entries(&change.after).filter(differs).map(|it| it.0).collect();
                format!("# {address}: {} {names:?}", change.action.words().join(", "))
            },
        )
    }

    pub fn to_json(&self) -> Json {
        let describe = |(address, change): (&Address, &PlannedChange)| {
            json!({
                "address": address.to_string(),
                "change": {
                    "actions": change.action.words(),
                    "before": to_json(&untyped(&change.before)),
                    "after": to_json(&untyped(&change.after)),
                    "after_unknown": unknown_marks(&untyped(&change.after)),
                },
            })
        };
        json!({ "resource_changes": self.changes.iter().map(describe).collect::<Json>() })
    }
}
