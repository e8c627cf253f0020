//! Reads from a node's log why k3s does not start. Pure.

/// What no retry cures, and what to do about it.
const PERMANENT: &[(&str, &str)] = &[
    (
        "encrypted with different token",
        "The datastore holds a cluster that has another token. Use an empty database, or \
         configure this cluster with the existing cluster's token and CAs.",
    ),
    (
        "cred/passwd newer than datastore",
        "The agent token in the datastore differs from the one that this server last ran with. \
         On the server, delete the cred/passwd file that k3s names, and start k3s. `k3s token \
         rotate` then stores both tokens, but changes the server token, so run it only if you \
         can set the new token in your configuration.",
    ),
    (
        "newer than datastore",
        "The files that k3s names differ from the copies in the datastore. Move them aside on \
         the server, and start k3s. If they are CAs, the CAs that Slipway has for this cluster \
         must also match those in the datastore.",
    ),
    (
        "critical configuration value mismatch",
        "Make the cluster's k3s `config` match the servers that are already running.",
    ),
    (
        "duplicate node name found",
        "etcd already has a member with this node's name. If that member's machine no longer \
         exists, delete its Node with kubectl. Otherwise give this node another name.",
    ),
    (
        "Node password rejected",
        "Another machine has registered under this node's name. If that machine no longer \
         exists, delete its Node with kubectl. Otherwise give this node another name.",
    ),
    (
        "token CA hash does not match",
        "A different cluster answers at that address. Check the cluster's endpoint and the \
         addresses of its servers.",
    ),
    (
        "flag provided but not defined",
        "This version of k3s does not have that setting. Remove it from `config`, or use a \
         version that has it.",
    ),
];

/// What passes once a database or another server is up.
const TRANSIENT: &[&str] = &[
    "connection refused",
    "connection reset",
    "no route to host",
    "i/o timeout",
    "deadline exceeded",
    "service unavailable",
    "too many learner",
    "unhealthy cluster",
    "leaderelection lost",
];

/// How k3s names the part whose end is its own. Much else is logged while it shuts down.
const CAUSES: &[&str] = &[
    "Shutdown request received: ",
    "kubelet exited: ",
    "kube-proxy exited: ",
    "apiserver exited: ",
    "scheduler exited: ",
    "controller-manager exited: ",
    "Failed to start ContainerManager",
];

/// k3s logs this each second, for ever, while a runtime that it does not start itself is away.
const NO_RUNTIME: &str = "Waiting for CRI startup";
const MOST_WAITS_FOR_RUNTIME: usize = 60;

/// k3s is started again five seconds after each exit.
const MOST_EXITS: usize = 3;
const MOST_EXITS_WHILE_WAITING: usize = 48;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// With the last complaint, or else the last line.
    Starting(Option<String>),
    Failed(String),
}

/// Judges all that was logged since the service was started.
pub(crate) fn judge(log: &str) -> Verdict {
    let lines: Vec<_> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    for (sign, advice) in PERMANENT {
        if let Some(line) = lines.iter().rfind(|line| line.contains(sign)) {
            return Verdict::Failed(format!("k3s says: {}\n\n{advice}", message(line)));
        }
    }
    let is_about_runtime =
        |line: &&&str| line.contains(NO_RUNTIME) || line.contains("CRI is now running");
    let waits = lines.iter().rev().filter(is_about_runtime);
    let waits: Vec<_> = waits.take_while(|line| line.contains(NO_RUNTIME)).collect();
    if waits.len() >= MOST_WAITS_FOR_RUNTIME {
        return Verdict::Failed(format!(
            "k3s says: {}\n\nStart that container runtime, or correct `container-runtime-endpoint`.",
            message(waits[0])
        ));
    }

    let is_fatal = |line: &str| {
        line.contains("level=fatal") || ["Error: ", "panic: "].iter().any(|it| line.starts_with(it))
    };
    let is_systemd = |line: &str| line.starts_with("k3s") && line.contains(".service");
    let last = |signs: &[&str]| lines.iter().rfind(|line| signs.iter().any(|it| line.contains(it)));
    let exit = lines.iter().rposition(|line| line.contains("Main process exited"));
    let last_words = exit.and_then(|exit| lines[..exit].iter().rfind(|line| !is_systemd(line)));
    let complaint = last(CAUSES)
        .or_else(|| lines.iter().rfind(|line| is_fatal(line)))
        .or(last_words)
        .or(waits.first().copied())
        .or_else(|| last(&["level=error"]))
        .or_else(|| last(&["Waiting to", "Waiting for"]))
        // A component's command line may hold a secret that only the user knows to be one.
        .or_else(|| lines.iter().rfind(|line| !is_systemd(line) && !line.contains("Running ")))
        .map(|line| format!("k3s says: {}", message(line)));

    // An orderly shutdown has status 0, of which systemd reports only the restart.
    let signs = [
        "Main process exited",
        "Scheduled restart job",
        "level=fatal",
        "Shutdown request received",
    ];
    let count = |sign: &str| lines.iter().filter(|line| line.contains(sign)).count();
    let exits = signs.into_iter().map(count).max().unwrap_or_default();
    match complaint {
        Some(complaint) => {
            let is_transient = TRANSIENT.iter().any(|sign| complaint.to_lowercase().contains(sign));
            match exits >= if is_transient { MOST_EXITS_WHILE_WAITING } else { MOST_EXITS } {
                true => Verdict::Failed(format!("it exited {exits} times, and {complaint}")),
                false => Verdict::Starting(Some(complaint)),
            }
        }
        None => Verdict::Starting(None),
    }
}

/// Without the time, which would make each repeat look new.
fn message(line: &str) -> String {
    match line.split_once(" msg=") {
        Some((_, quoted)) => {
            let text = quoted.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
            text.unwrap_or(quoted).replace("\\\"", "\"").replace("\\\\", "\\")
        }
        None => line.to_owned(),
    }
}
