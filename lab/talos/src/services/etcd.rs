//! A control plane's real etcd: bootstrapping a cluster, joining one, and leaving it.

use std::convert::Infallible;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep, timeout};

use super::service;
use crate::clients::etcd::{CLIENT_PORT, Etcd, Target, is_member_not_found};
use crate::pki::{self, Authority, Subject};
use crate::process::{self, Exit, Process};
use crate::state::{Phase, Plan, State};
use crate::{Node, times};

const ID: &str = "etcd";
const DATA_DIR: &str = "/var/lib/etcd";
pub(crate) const RECOVERY_SNAPSHOT: &str = "/var/lib/etcd.snapshot";
const PEER_PORT: u16 = 2380;
const CONDITIONS: &str = "volumes /var/lib, ETCD to be mounted, service \"cri\" to be \"up\", time sync, network, etcd spec";
const HEALTH_TIMEOUT: Duration = Duration::from_secs(15);
const MEMBER_ID_TIMEOUT: Duration = Duration::from_secs(180);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(300);

type Flags = Vec<(&'static str, String)>;

/// Follows `BootstrapEtcd` in Talos's `pkg/system/services/etcd.go`.
pub(crate) async fn run(node: &Node) -> Infallible {
    loop {
        let (order, plan) = node.read(|state| (state.boot.etcd.ordered, state.boot.etcd.wanted));
        let is_bootstrap = matches!(plan, Plan::Bootstrap | Plan::Recover { .. });
        let is_refused = is_bootstrap && has_data(node);
        if is_bootstrap {
            node.set_phase(ID, Phase::Finished, "Bootstrap requested");
        }
        node.update(|State { boot, .. }| {
            (boot.etcd.followed, boot.etcd.was_refused) = (order, is_refused);
            if is_bootstrap && !is_refused {
                boot.services.insert(ID, Default::default());
            }
        });
        let superseded = || {
            node.until(|state| state.boot.etcd.ordered != order && !state.boot.etcd.is_restoring)
        };
        if plan != Plan::Stop && !is_refused {
            service::run(node, ID, serve(node, plan), superseded()).await;
        }
        superseded().await;
    }
}

pub(crate) fn has_data(node: &Node) -> bool {
    node.path(DATA_DIR).read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Whether a graceful reset has a cluster to leave.
pub(crate) fn is_member(node: &Node) -> bool {
    let phase = node.read(|state| state.boot.services.get(ID).map(|service| service.phase));
    has_data(node) && matches!(phase, Some(Phase::Running | Phase::Failed))
}

/// Stops the service, whatever it is doing, and starts another.
pub(crate) async fn bootstrap(node: &Node, plan: Plan) -> Result<()> {
    order(node, plan).await;
    ensure!(!node.read(|state| state.boot.etcd.was_refused), "etcd data directory is not empty");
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
            let transient = ["etcdserver: unhealthy cluster", "etcdserver: server stopped"];
            if !transient.contains(&error.to_string().as_str()) || Instant::now() > deadline {
                return Err(error.context(format!("failed to remove member {id}")));
            }
            sleep(times::ETCD_JOIN_RETRY).await;
        }
        order(node, Plan::Stop).await;
        node.erase(DATA_DIR)
    };
    left.await.context("failed to leave cluster")
}

pub(crate) async fn member_id(node: &Node) -> Result<u64> {
    timeout(MEMBER_ID_TIMEOUT, node.until(|state| state.boot.etcd_member_id().is_some()))
        .await
        .ok();
    node.read(|state| state.boot.etcd_member_id())
        .context("failed to get local etcd member ID: context deadline exceeded")
}

async fn order(node: &Node, plan: Plan) {
    let order = node.update(|State { boot, .. }| {
        (boot.etcd.wanted, boot.etcd.ordered) = (plan, boot.etcd.ordered + 1);
        boot.etcd.ordered
    });
    node.until(|state| state.boot.etcd.followed >= order).await;
}

async fn serve(node: &Node, plan: Plan) -> Result<Infallible> {
    fs::create_dir_all(node.path(DATA_DIR))?;
    service::prepare(node, ID, CONDITIONS, node.config().etcd_image()).await?;
    let name = node.read(State::hostname);
    Authority::load(&node.config().cluster.etcd.ca, "cluster.etcd.ca")?;
    let cluster = Etcd::new(node, Target::AnyKnown)?;

    if let Plan::Recover { skip_hash_check } = plan {
        node.update(|state| state.boot.etcd.is_restoring = true);
        let restored = restore(node, &name, skip_hash_check).await;
        node.update(|state| {
            state.boot.etcd.is_restoring = false;
            state.counts.clusters_bootstrapped += u32::from(restored.is_ok());
        });
        restored?;
    }

    let (mut learner, mut initial) = (None, vec![("initial-cluster-state", "existing".to_owned())]);
    if has_data(node) {
        // It is a member already.
    } else if plan == Plan::Bootstrap || &*node.config().machine.r#type == "init" {
        initial = vec![("initial-cluster", format!("{name}={}", url(node, PEER_PORT)))];
    } else {
        let (id, members) = loop {
            match join(&cluster, &name, &url(node, PEER_PORT)).await {
                Ok(joined) => break joined,
                Err(error) => {
                    node.log("machined", &format!("retrying error: {error:#}"));
                    node.note(error.context("etcd is waiting to join the cluster"));
                }
            }
            node.pause(times::ETCD_JOIN_RETRY).await;
        };
        initial.push(("initial-cluster", members));
        learner = Some(id);
    }

    let local = Etcd::local(node)?;
    let task = |_| run_process(node, &name, &initial);
    let checks = [times::ETCD_FIRST_CHECK, times::ETCD_CHECK_PERIOD];
    let bootstrapping = async {
        // Until it has written a file, the next call undoes this one.
        while plan == Plan::Bootstrap && !has_data(node) {
            sleep(times::POLL / 10).await;
        }
        node.update(|state| {
            state.counts.clusters_bootstrapped += u32::from(plan == Plan::Bootstrap)
        });
        promote(node, &cluster, learner).await
    };
    tokio::select! {
        result = service::supervise(node, ID, task, checks, || check_health(node, &local)) => result,
        never = bootstrapping => Ok(never),
        never = advertise(node, &local) => Ok(never),
    }
}

/// Talos's first try comes before the learner runs, and the next one after its first health check.
async fn promote(node: &Node, cluster: &Etcd<'_>, learner: Option<u64>) -> Infallible {
    if let Some(id) = learner {
        node.until(|state| state.boot.services[ID].announced.is_some()).await;
        node.pause(times::ETCD_PROMOTION_RETRY).await;
        while cluster.promote(id).await.is_err_and(|error| !is_settled(&error)) {
            node.pause(times::ETCD_PROMOTION_RETRY).await;
        }
    }
    std::future::pending().await
}

/// Keeps a healthy member's peer URL at the machine's address, as Talos's
/// `pkg/controllers/etcd/advertised_peer.go` does.
async fn advertise(node: &Node, local: &Etcd<'_>) -> Infallible {
    let update = |(member, _)| async move {
        let Some(id) = member else { return };
        while let Err(error) = local.set_peer_url(id, &url(node, PEER_PORT)).await {
            node.note(error.context("error updating advertised peers"));
            node.pause(times::ETCD_JOIN_RETRY).await;
        }
    };
    node.follow(|state| (state.boot.etcd_member_id(), state.address()), update).await
}

/// Makes the data of a cluster of one from the uploaded snapshot.
async fn restore(node: &Node, name: &str, skip_hash_check: bool) -> Result<()> {
    let (snapshot, peer_url) = (node.path(RECOVERY_SNAPSHOT), url(node, PEER_PORT));
    let Ok(file) = snapshot.metadata() else {
        bail!("error verifying snapshot: stat {RECOVERY_SNAPSHOT}: no such file or directory");
    };
    ensure!(file.len() > 0, "error verifying snapshot: the file is empty");
    node.log("machined", &format!("recovering etcd from snapshot: total size {}", file.len()));
    node.pause(times::SNAPSHOT_RESTORE).await;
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
    let restored = process::run(&node.site.tools.etcdctl, &arguments).await;
    fs::create_dir_all(node.path(DATA_DIR))?;
    restored.context("error recovering from the snapshot")?;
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

async fn run_process(node: &Node, name: &str, initial: &Flags) -> Result<Exit> {
    // A real one listens on every address. This one must start again to follow a change of them.
    loop {
        let address = node.address();
        let flags = [flags(node, name)?, initial.clone()].concat();
        let mut process = Process::start(&node.site.tools.etcd, &flags, &node.service_log(ID))?;
        tokio::select! {
            exit = process.exit() => return exit,
            () = node.until(|state| state.address() != address) => {}
        }
    }
}

async fn check_health(node: &Node, local: &Etcd<'_>) -> Result<()> {
    let check = async {
        local.check_quorum().await?;
        let id = local.status().await?.member_id;
        node.update(|state| state.boot.etcd.member_id = Some(id));
        Ok(())
    };
    timeout(HEALTH_TIMEOUT, check).await.ok().context("context deadline exceeded")?
}

pub(crate) fn url(node: &Node, port: u16) -> String {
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
