//! `slipway status`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use slipway_cluster::{ClusterApi, ClusterNode, FINISHED_REASONS, Health};
use slipway_kubernetes::{Kubernetes, NodeEvent};

const WATCH_PERIOD: Duration = Duration::from_secs(2);
const HEADINGS: [&str; 7] = ["NODE", "POOL", "ADDRESS", "KUBERNETES", "SYSTEM", "HEALTH", "STEP"];

#[derive(clap::Args)]
pub struct Options {
    /// Defaults to KUBECONFIG, or ~/.kube/config.
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one.
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Keep running, and print the table again whenever it changes.
    #[arg(long, short)]
    watch: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: &Options) -> Result<()> {
    let cluster =
        Kubernetes::from_kubeconfig(options.kubeconfig.as_deref(), options.context.clone()).await;
    let cluster = cluster
        .map_err(|cause| anyhow::anyhow!("{cause}"))
        .context("cannot use the kubeconfig; name one with --kubeconfig or KUBECONFIG")?;
    let mut shown = String::new();
    loop {
        let text = match tokio::try_join!(ClusterApi::nodes(&cluster), cluster.events()) {
            Ok((nodes, events)) => table(&nodes, &events),
            // An API server restarts with each control plane.
            Err(silence) if options.watch => format!("{silence}\n"),
            Err(silence) => anyhow::bail!(
                "{silence}\nIf the control plane is down, see docs/runbooks/lost-quorum.md in \
                 Slipway's manual."
            ),
        };
        if text != shown {
            let heading = options.watch.then(|| format!("\n{}\n", clock(SystemTime::now())));
            // A reader such as `head` may have gone.
            if write!(std::io::stdout(), "{}{text}", heading.unwrap_or_default()).is_err() {
                return Ok(());
            }
            shown = text;
        }
        if !options.watch {
            return Ok(());
        }
        tokio::time::sleep(WATCH_PERIOD).await;
    }
}

fn clock(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// `events` are oldest first. A machine that has no Node yet, or none any more, has a row too.
fn table(nodes: &[ClusterNode], events: &[NodeEvent]) -> String {
    let mut steps: BTreeMap<_, _> = events.iter().map(|it| (it.node.as_str(), it)).collect();
    steps.retain(|_, it| !FINISHED_REASONS.contains(&it.reason.as_str()));
    let mut rows = BTreeMap::new();
    for node in nodes {
        let health = match node.health {
            Health::Healthy => "Ready",
            _ if node.lacks_cni => "NotReady (no CNI)",
            Health::Ailing(_) => "NotReady",
            Health::Down(_) | Health::Unseen => "Unknown",
        };
        let cells = [
            node.pool.clone().unwrap_or_default(),
            node.address.map(|it| it.to_string()).unwrap_or_default(),
            node.kubelet.clone(),
            node.system.clone(),
            format!("{health}{}", if node.is_cordoned { ", cordoned" } else { "" }),
        ];
        rows.insert(node.name.as_str(), cells);
    }
    steps.keys().for_each(|node| _ = rows.entry(node).or_default());
    let row = |(node, cells): (&str, [String; 5])| {
        let step = steps
            .get(node)
            .map(|it| format!("{} since {}: {}", it.reason, clock(it.time), it.message));
        let cells = [node.into()].into_iter().chain(cells).chain([step.unwrap_or_default()]);
        // A kubelet writes some of these, and must not reach the terminal.
        let plain = |cell: String| {
            if cell.is_empty() { "-".into() } else { cell.replace(char::is_control, " ") }
        };
        cells.map(plain).collect::<Vec<_>>()
    };
    let rows: Vec<_> =
        [HEADINGS.map(String::from).into()].into_iter().chain(rows.into_iter().map(row)).collect();
    let widths: Vec<_> =
        (0..HEADINGS.len()).map(|at| rows.iter().map(|row| row[at].len()).max()).collect();
    let line = |row: &Vec<String>| {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:0$}  ", width.unwrap_or_default()));
        format!("{}\n", padded.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}
