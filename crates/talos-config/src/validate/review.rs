//! What the checks of one config share, and what they find.

use std::fmt;

use crate::{
    ConfigError, Contract, MachineConfig, document::Document, schema::Decoder, value::Value,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// A node will refuse the config, or the cluster will not work.
    Error,
    /// Probably a mistake, or something that this release cannot judge.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub path: String,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ConfigError::new(&self.message).at(&self.path).fmt(f)
    }
}

pub(super) struct Review<'a> {
    pub config: &'a MachineConfig,
    pub release: Option<Contract>,
    pub is_control_plane: bool,
    pub findings: Vec<Finding>,
}

impl Review<'_> {
    pub(super) fn error(&mut self, path: impl fmt::Display, message: impl Into<String>) {
        self.findings.push(Finding {
            severity: Severity::Error,
            path: path.to_string(),
            message: message.into(),
        });
    }

    pub(super) fn warn(&mut self, path: impl fmt::Display, message: impl Into<String>) {
        self.findings.push(Finding {
            severity: Severity::Warning,
            path: path.to_string(),
            message: message.into(),
        });
    }

    /// Reports a text, or each text of a list, that is not what `expected` describes.
    pub(super) fn expect(
        &mut self,
        path: &str,
        value: &Value,
        expected: &str,
        is_valid: impl Fn(&str) -> bool,
    ) {
        if value.text().is_some_and(|text| !is_valid(text)) {
            self.error(path, format!("expected {expected}"));
        }
        for (index, item) in value.items().iter().enumerate() {
            if !item.text().is_some_and(&is_valid) {
                self.error(format!("{path}[{index}]"), format!("expected {expected}"));
            }
        }
    }

    /// What we do not know may come from a newer Talos, so it only warns. What the node's release
    /// is known to lack is an error.
    pub(super) fn schema(&mut self) {
        for Document { id, body } in &self.config.documents {
            // Talos asks for a name on every named kind but this one.
            if *body.key("name") == "".into()
                && id.ty().is_some()
                && id.kind != "TrustedRootsConfig"
            {
                self.error(format!("{}.name", id.kind), "is missing");
            }
            let node = body.into();
            let [unknown, all] = [None, self.release].map(|release| {
                let mut decoder = Decoder { release, quotes_any_key: true, problems: Vec::new() };
                Document::decode(id.clone(), &node, &mut decoder);
                decoder.problems
            });
            for problem in all.into_iter().filter(|problem| !unknown.contains(problem)) {
                self.error(problem.path, problem.message);
            }
            for problem in unknown.into_iter().chain(id.unknown()) {
                self.warn(problem.path, problem.message);
            }
        }
    }
}
