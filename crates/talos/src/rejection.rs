//! Settings that Talos takes, and then cannot turn into static pods or a kubelet.
//!
//! The controller that rejects them keeps its old output, so the node looks healthy until its next
//! boot. Only the log tells. The controller then sleeps, for up to 90 s, and so is as late to see a
//! repair.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use slipway_api::{Error, Kind, Result};

use crate::TalosConnection;
use crate::logs::{is_transient, shorten};
use crate::probe::Probe;

/// The controllers that turn a config into static pods and a kubelet.
const RENDERERS: [&str; 5] = [
    "k8s.ControlPlane",
    "k8s.KubeletServiceController",
    "k8s.KubeletSpecController",
    "k8s.RenderConfigsStaticPodController",
    "k8s.RenderSecretsStaticPodController",
];
/// A controller that has started again needs milliseconds to fail again.
const RELAPSE: Duration = Duration::from_millis(250);
/// An error that has come back for this long is the config's.
const PERSISTENCE_SECONDS: i64 = 5;

/// A controller's last error.
#[derive(Default)]
struct Failing {
    error: String,
    /// Each time in a row that it failed so, in seconds on the node's clock.
    times: Vec<i64>,
    is_asleep: bool,
}

impl TalosConnection {
    /// Fails while a controller is down: for good, if it keeps rejecting the config in force.
    pub(crate) async fn check_not_rejected(&self) -> Result<()> {
        let mut failures = renderer_failures(&self.controller_log().await?);
        if !failures.is_empty() && !failures.iter().any(|it| it.is_asleep) {
            tokio::time::sleep(RELAPSE).await;
            failures = renderer_failures(&self.controller_log().await?);
        }
        let Some(failing) = failures.iter().find(|it| it.is_asleep) else { return Ok(()) };
        Err(match failing.has_persisted_since(self.config_changed_at().await?) {
            true => Error::refused(failing),
            false => Error::new(Kind::Unavailable, failing),
        })
    }
}

impl Probe {
    /// The log is long, so a probe reads it once however many ask.
    pub async fn check_not_rejected(&self) -> Result<()> {
        let Some(connection) = &self.connection else { return Ok(()) };
        self.log_verdict.get_or_init(|| connection.check_not_rejected()).await.clone()
    }

    /// Why the node runs other settings than its config has, if it does.
    pub async fn rejection(&self) -> Option<String> {
        self.check_not_rejected().await.err().map(|it| it.to_string())
    }
}

impl Failing {
    fn has_persisted_since(&self, changed_at: i64) -> bool {
        let first = self.times.iter().find(|time| **time >= changed_at);
        let span = first.zip(self.times.last()).map(|(first, last)| last - first);
        span >= Some(PERSISTENCE_SECONDS) && !is_transient(&self.error)
    }
}

impl fmt::Display for Failing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Talos accepted the config but cannot apply it: {}", shorten(&self.error))
    }
}

fn renderer_failures(log: &str) -> Vec<Failing> {
    let mut failures = BTreeMap::<String, Failing>::new();
    for (time, message, fields) in log.lines().filter_map(renderer_entry) {
        let controller = fields["controller"].to_string();
        if message.contains("controller failed") {
            let failing = failures.entry(controller).or_default();
            let error = fields["error"].as_str().unwrap_or_default();
            if failing.error != error {
                *failing = Failing { error: error.to_owned(), ..Failing::default() };
            }
            failing.times.push(time);
        } else if let Some(failing) = failures.get_mut(&controller) {
            failing.is_asleep = message.contains("restarting controller in");
        }
    }
    failures.into_values().collect()
}

/// A line is the time, the level and the message, and then JSON.
fn renderer_entry(line: &str) -> Option<(i64, &str, Value)> {
    let (time, rest) = line.split_once(char::is_whitespace)?;
    let (message, fields) = rest.split_at(rest.find('{')?);
    let fields: Value = serde_json::from_str(fields).ok()?;
    let controller = fields["controller"].as_str()?;
    RENDERERS.iter().find(|name| controller.starts_with(*name))?;
    Some((time.parse::<Timestamp>().ok()?.as_second(), message, fields))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPEC: &str = "k8s.KubeletSpecController";

    fn line(second: u8, message: &str, controller: &str, rest: &str) -> String {
        let fields = format!(r#"{{"controller": "{controller}"{rest}}}"#);
        format!("1970-01-01T00:00:{second:02}.250Z \x1b[35mDEBUG\x1b[0m {message} {fields}\n")
    }

    fn failure(second: u8, controller: &str, error: &str) -> String {
        line(second, "controller starting", controller, "")
            + &line(second, "controller failed", controller, &format!(r#", "error": "{error}""#))
            + &line(second, "restarting controller in 1.2s", controller, "")
    }

    #[test]
    fn a_controller_is_down_until_it_starts_again() {
        let log = failure(1, SPEC, "bad") + &failure(2, "k8s.NodeApplyController", "timeout");
        let [failing] = &renderer_failures(&log)[..] else { panic!("not one failure") };
        assert_eq!((&*failing.error, failing.is_asleep), ("bad", true));
        let log = log + &line(3, "controller starting", SPEC, "");
        assert!(!renderer_failures(&log)[0].is_asleep);
    }

    #[test]
    fn only_one_error_that_keeps_coming_after_the_change_is_the_configs() {
        let has_persisted = |first: &str, last: &str, changed_at| {
            let log = failure(10, SPEC, first) + &failure(15, SPEC, last);
            renderer_failures(&log)[0].has_persisted_since(changed_at)
        };
        assert!(has_persisted("bad", "bad", 10));
        assert!(!has_persisted("bad", "bad", 11));
        assert!(!has_persisted("bad", "bad", 16));
        assert!(!has_persisted("bad", "other", 10));
        assert!(!has_persisted("timed out", "timed out", 10));
    }
}
