//! Checks of a whole config: the mistakes that a node commonly refuses, and those that it accepts
//! and then fails on. The node stays the final judge.

mod cluster;
mod conflicts;
mod machine;
mod network;
mod trust;

use std::fmt;

pub(crate) use self::network::node_addresses;
use crate::{
    Contract, Error, MachineConfig, MachineType, Result, config::image_tag, document::Document,
    schema::Decoder, value::Value,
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
        Error::new(&self.message).at(&self.path).fmt(f)
    }
}

impl MachineConfig {
    /// Checks the config, with errors first. The release of Talos is taken from the install image's tag.
    pub fn validate(&self) -> Vec<Finding> {
        let mut review = Review {
            config: self,
            release: self.install_image().and_then(image_tag).and_then(|tag| tag.parse().ok()),
            is_control_plane: self.machine_type() == Some(MachineType::ControlPlane),
            findings: Vec::new(),
        };
        review.schema();
        if self.main().key("machine").is_null() {
            review.error("machine", "is missing");
        } else {
            for check in
                [machine::check, trust::check, cluster::check, network::check, conflicts::check]
            {
                check(&mut review);
            }
        }
        review.findings.sort_by_key(|finding| finding.severity);
        review.findings
    }
}

struct Review<'a> {
    config: &'a MachineConfig,
    release: Option<Contract>,
    is_control_plane: bool,
    findings: Vec<Finding>,
}

impl Review<'_> {
    fn error(&mut self, path: impl fmt::Display, message: impl Into<String>) {
        self.findings.push(Finding {
            severity: Severity::Error,
            path: path.to_string(),
            message: message.into(),
        });
    }

    fn warn(&mut self, path: impl fmt::Display, message: impl Into<String>) {
        self.findings.push(Finding {
            severity: Severity::Warning,
            path: path.to_string(),
            message: message.into(),
        });
    }

    /// Reports a text, or each text of a list, that is not what `expected` describes.
    fn expect(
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
    fn schema(&mut self) {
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
                let mut decoder = Decoder { release, problems: Vec::new() };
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

pub(crate) fn check_endpoint(text: &str) -> Result<()> {
    let is_whole = text.contains("://") && !text.contains(char::is_whitespace);
    match url::Url::parse(text) {
        Ok(url) if is_whole && url.scheme() == "https" && url.port() != Some(0) => Ok(()),
        _ => Err(Error::new("expected an https URL, such as https://192.0.2.10:6443")),
    }
}

fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    text.len() <= 253 && text.strip_suffix('.').unwrap_or(text).split('.').all(is_label)
}
