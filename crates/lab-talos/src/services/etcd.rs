//! A control plane's real etcd: founding a cluster, joining one, and leaving it.

use std::convert::Infallible;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::{Instant, sleep, timeout};

use super::{POLL, Phase, RESTART_DELAY};
use crate::Node;
use crate::clients::etcd::{CLIENT_PORT, Etcd, Target, is_member_not_found};
use crate::pki::{self, Authority, Subject};
use crate::process::{self, Process};
use crate::state::State;

const ID: &str = "etcd";
const DATA_DIR: &str = "/var/lib/etcd";
pub(crate) const RECOVERY_SNAPSHOT: &str = "/var/lib/etcd.snapshot";
const PEER_PORT: u16 = 2380;
const JOIN_RETRY: Duration = Duration::from_millis(250);
const HEALTH_PERIOD: Duration = Duration::from_secs(1);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(15);
const MEMBER_ID_TIMEOUT: Duration = Duration::from_secs(180);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(300);

type Flags = Vec<(&'static str, String)>;

/// What the service does when it has no data. With data, it is a member already.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Plan {
    #[default]
    Join,
    Found,
    Recover {
        skip_hash_check: bool,
    },
    Stop,
}

#[derive(Default)]
pub(crate) struct Status {
    wanted: Plan,
    followed: Option<Plan>,
    member_id: Option<u64>,
}

impl Status {
    pub fn is_stopped(&self) -> bool {
        self.followed == Some(Plan::Stop)
    }
}

pub(super) async fn run(node: &Node) -> Infallible {
    let follow_plan = |plan| async move {
        node.update(|state| state.boot.etcd.followed = Some(plan));
        if plan == Plan::Stop {
            node.set_phase(ID, Phase::Finished, "Service finished successfully");
        } else {
            let Err(error) = serve(node, plan).await;
            node.set_failed(ID, &error);
        }
    };
    node.follow(|state| state.boot.etcd.wanted, follow_plan).await
}

pub(crate) fn has_data(node: &Node) -> bool {
    node.path(DATA_DIR).read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Whether a graceful reset has a cluster to leave.
pub(crate) fn is_member(node: &Node) -> bool {
    let phase = node.read(|state| state.boot.services.get(ID).map(|service| service.phase));
    has_data(node) && matches!(phase, Some(Phase::Running | Phase::Failed))
}

pub(crate) async fn bootstrap(node: &Node, plan: Plan) -> Result<()> {
    let is_under_way = |state: &State| {
        let has_failed = state.boot.services.get(ID).is_some_and(|it| it.phase == Phase::Failed);
        state.boot.etcd.wanted == plan && !has_failed
    };
    if node.read(is_under_way) {
        return Ok(());
    }
    stop(node).await;
    ensure!(!has_data(node), "etcd data directory is not empty");
    node.update(|state| {
        if std::mem::replace(&mut state.boot.etcd.wanted, plan) != plan {
            state.clusters_founded += 1;
        }
    });
    Ok(())
}

pub(crate) async fn leave(node: &Node) -> Result<()> {
    let left = async {
        let id = member_id(node).await?;
        let etcd = Etcd::new(node, Target::AnyKnown)?;
        let deadline = Instant::now() + LEAVE_TIMEOUT;
        while let Err(error) = etcd.remove(id).await {
            if is_member_not_found(&error) {
                break;
            }
            let passing = ["etcdserver: unhealthy cluster", "etcdserver: server stopped"];
            if !passing.contains(&error.to_string().as_str()) || Instant::now() > deadline {
                return Err(error.context(format!("failed to remove member {id}")));
            }
            sleep(JOIN_RETRY).await;
        }
        stop(node).await;
        node.erase(DATA_DIR)
    };
    left.await.context("failed to leave cluster")
}

/// Known once the service has been healthy in this boot.
pub(crate) async fn member_id(node: &Node) -> Result<u64> {
    timeout(MEMBER_ID_TIMEOUT, node.until(|state| state.boot.etcd.member_id.is_some())).await.ok();
    node.read(|state| state.boot.etcd.member_id)
        .context("failed to get local etcd member ID: context deadline exceeded")
}

async fn stop(node: &Node) {
    node.update(|state| state.boot.etcd.wanted = Plan::Stop);
    node.until(|state| state.boot.etcd.is_stopped() || state.boot.etcd.wanted != Plan::Stop).await;
}

async fn serve(node: &Node, plan: Plan) -> Result<Infallible> {
    node.set_phase(ID, Phase::Preparing, "Running pre state");
    fs::create_dir_all(node.path(DATA_DIR))?;
    let name = node.read(State::hostname);
    let mut flags = flags(node, &name)?;
    let (cluster, local) = (Etcd::new(node, Target::AnyKnown)?, Etcd::local(node)?);

    if let Plan::Recover { skip_hash_check } = plan {
        let restored = restore(node, &name, skip_hash_check).await;
        restored.context("error recovering from the snapshot")?;
    }

    let mut learner = None;
    if has_data(node) {
        flags.push(("initial-cluster-state", "existing".into()));
    } else if plan == Plan::Found || &*node.config().machine.r#type == "init" {
        flags.push(("initial-cluster-state", "new".into()));
        flags.push(("initial-cluster", format!("{name}={}", url(node, PEER_PORT))));
    } else {
        let (id, members) = loop {
            match join(&cluster, &name, &url(node, PEER_PORT)).await {
                Ok(joined) => break joined,
                Err(error) => node.note(error.context("etcd is waiting to join the cluster")),
            }
            sleep(JOIN_RETRY).await;
        };
        flags.push(("initial-cluster-state", "existing".into()));
        flags.push(("initial-cluster", members));
        learner = Some(id);
    }

    let promotion = async {
        let Some(id) = learner else { return };
        // Refused until the learner has caught up.
        while cluster.promote(id).await.is_err_and(|error| !is_settled(&error)) {
            sleep(POLL).await;
        }
    };
    tokio::select! {
        result = keep_running(node, &flags, &local) => result,
        never = async { promotion.await; std::future::pending().await } => never,
    }
}

/// Makes the data of a cluster of one from the uploaded snapshot.
async fn restore(node: &Node, name: &str, skip_hash_check: bool) -> Result<()> {
    let (snapshot, peer_url) = (node.path(RECOVERY_SNAPSHOT), url(node, PEER_PORT));
    ensure!(snapshot.exists(), "stat {RECOVERY_SNAPSHOT}: no such file or directory");
    // The pinned etcdctl refuses even an empty folder.
    node.erase(DATA_DIR)?;
    let arguments = [
        "snapshot".into(),
        "restore".into(),
        snapshot.display().to_string(),
        format!("--name={name}"),
        format!("--data-dir={}", node.path(DATA_DIR).display()),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster={name}={peer_url}"),
        format!("--skip-hash-check={skip_hash_check}"),
    ];
    process::run(&node.site.tools.etcdctl, &arguments).await?;
    Ok(fs::remove_file(snapshot)?)
}

/// The member is gone, or an earlier request whose reply was lost has promoted it.
fn is_settled(error: &anyhow::Error) -> bool {
    is_member_not_found(error) || error.to_string().ends_with("can only promote a learner member")
}

/// Returns the new learner's ID, and the `initial-cluster` that it starts with.
async fn join(cluster: &Etcd<'_>, name: &str, peer_url: &str) -> Result<(u64, String)> {
    // A member of the same name is this machine before it was wiped. One of another name at the
    // same address is left alone, and blocks the join.
    for stale in cluster.members().await?.iter().filter(|member| member.hostname == name) {
        cluster.remove(stale.id).await.context("error removing self from the member list")?;
    }
    let (id, members) = cluster.add_learner(peer_url).await.context("error adding member")?;
    let entries = members.iter().flat_map(|member| {
        let name = if member.id == id { name } else { &member.hostname };
        member.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    Ok((id, entries.collect::<Vec<_>>().join(",")))
}

async fn keep_running(node: &Node, flags: &Flags, local: &Etcd<'_>) -> Result<Infallible> {
    loop {
        let log = node.path("/var/log/etcd.log");
        let mut process = Process::start(&node.site.tools.etcd, flags, log)?;
        node.set_phase(ID, Phase::Running, "Started task etcd");
        let failure = tokio::select! {
            failure = process.failure() => failure,
            never = watch_health(node, local) => match never {},
        };
        let message =
            format!("Error running Containerd(etcd), going to restart forever: {failure}");
        node.set_phase(ID, Phase::Waiting, &message);
        node.note(message);
        sleep(RESTART_DELAY).await;
    }
}

async fn watch_health(node: &Node, local: &Etcd<'_>) -> Infallible {
    loop {
        let check = async {
            local.check_quorum().await?;
            let id = local.status().await?.member_id;
            node.update(|state| state.boot.etcd.member_id = Some(id));
            Ok(())
        };
        let result = timeout(HEALTH_TIMEOUT, check).await.context("context deadline exceeded");
        let result = result.and_then(|checked| checked);
        let pause = if result.is_ok() { HEALTH_PERIOD } else { POLL };
        node.set_health(ID, result);
        sleep(pause).await;
    }
}

pub(super) fn url(node: &Node, port: u16) -> String {
    format!("https://{}:{port}", node.address())
}

fn flags(node: &Node, name: &str) -> Result<Flags> {
    let material = &node.config().cluster.etcd.ca;
    let mut hosts = node.read(State::own_names);
    // A peer checks the address that a connection comes from, and on loopback that is this one.
    hosts.push("127.0.0.1".into());
    let subject = Subject { name, hosts, peer: true, ..Subject::default() };
    let identity = Authority::load(material, "cluster.etcd.ca")?.issue(subject)?;
    let ca = pki::certificates_pem(&[pki::certificate(&material.crt)?]);
    let ca = node.write("/system/secrets/etcd/ca.crt", &ca)?;
    let certificate = node.write("/system/secrets/etcd/peer.crt", &identity.certificate_pem())?;
    let key = node.write("/system/secrets/etcd/peer.key", &identity.key_pem())?;
    Ok(vec![
        ("name", name.into()),
        ("data-dir", node.path(DATA_DIR).display().to_string()),
        ("listen-client-urls", url(node, CLIENT_PORT)),
        ("advertise-client-urls", url(node, CLIENT_PORT)),
        ("listen-peer-urls", url(node, PEER_PORT)),
        ("initial-advertise-peer-urls", url(node, PEER_PORT)),
        ("client-cert-auth", "true".into()),
        ("trusted-ca-file", ca.clone()),
        ("cert-file", certificate.clone()),
        ("key-file", key.clone()),
        ("peer-client-cert-auth", "true".into()),
        ("peer-trusted-ca-file", ca),
        ("peer-cert-file", certificate),
        ("peer-key-file", key),
        // The default in the etcd that Talos ships.
        ("pre-vote", "true".into()),
        // A simulated power cut kills only the process, so the host's page cache is disk enough.
        ("unsafe-no-fsync", "true".into()),
    ])
}
