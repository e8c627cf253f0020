//! Finding the line of a log that says what went wrong.

use slipway_api::Result;

use crate::TalosConnection;
use crate::proto::diagnostics::LogsRequest;
use crate::proto::diagnostics::logs_request::Driver;

const PROCESS_TAIL: i32 = 40;
/// Talos's own logs have a line for each call of its API.
const TALOS_TAIL: i32 = 500;
const LONGEST_LINE: usize = 600;
const SHORT_ID: usize = 12;
/// A program that exits with these words may well start once what it depends on is there.
const TRANSIENT: [&str; 19] = [
    "address already in use",
    "connection refused",
    "connection reset",
    "deadline exceeded",
    "EOF",
    "etcdserver:",
    "forbidden",
    "leaderelection",
    "Leaderelection",
    "no route to host",
    "no such host",
    "PostStartHook",
    "timed out",
    "i/o timeout",
    "TLS handshake timeout",
    "Client.Timeout",
    "unable to handle the request",
    "unable to load configmap",
    "Unauthorized",
];

pub(crate) fn is_transient(last_error: &str) -> bool {
    TRANSIENT.iter().any(|words| last_error.contains(words))
}

impl TalosConnection {
    /// The last error that a service logged.
    pub(crate) async fn service_error(&self, service: &str) -> Option<String> {
        last_error(self.service_log(service, PROCESS_TAIL).await.ok()?.lines())
    }

    /// The last error of one container, `NAMESPACE/POD:NAME`, whose ID is as a pod's status has it.
    pub(crate) async fn container_error(&self, container: &str, id: &str) -> Option<String> {
        let id: String = id.rsplit('/').next()?.chars().take(SHORT_ID).collect();
        let request = LogsRequest {
            namespace: "k8s.io".into(),
            id: format!("{container}:{id}"),
            driver: Driver::Cri.into(),
            tail_lines: PROCESS_TAIL,
        };
        let log = self.log(request).await.ok()?;
        // The runtime puts the time, the stream and a tag before each line.
        last_error(log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)))
    }

    /// What Talos is trying again and again, such as a pull. No event of the service says so.
    pub(crate) async fn last_retry(&self) -> Option<String> {
        let log = self.service_log("machined", TALOS_TAIL).await.ok()?;
        let mut errors =
            log.lines().filter_map(|line| Some(line.split_once("retrying error: ")?.1));
        // That one is our own Bootstrap's doing.
        errors.rfind(|error| !error.contains("context canceled")).map(shorten)
    }

    pub(crate) async fn controller_log(&self) -> Result<String> {
        self.service_log("controller-runtime", TALOS_TAIL).await
    }

    async fn service_log(&self, service: &str, tail_lines: i32) -> Result<String> {
        let (namespace, driver) = ("system".into(), Driver::Containerd.into());
        self.log(LogsRequest { namespace, id: service.into(), driver, tail_lines }).await
    }

    async fn log(&self, request: LogsRequest) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes("Logs", request).await?).into_owned())
    }
}

/// Usage or a stack trace may follow the error, so the last line is only the second choice.
fn last_error<'a>(lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let lines: Vec<_> = lines.map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines.iter().rfind(|line| is_error(line)).or(lines.last()).map(|line| shorten(line))
}

fn is_error(line: &str) -> bool {
    let is_klog = matches!(line.as_bytes(), [b'E' | b'F', b'0'..=b'1', b'0'..=b'9', ..]);
    let starts = ["Error:", "error:", "panic:", "flag provided but not defined", "invalid value"];
    is_klog || starts.iter().any(|it| line.starts_with(it)) || line.contains(r#""level":"fatal""#)
}

pub(crate) fn shorten(line: &str) -> String {
    line.chars().filter(|c| !c.is_control() || *c == '\t').take(LONGEST_LINE).collect()
}
