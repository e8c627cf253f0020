//! The API's port, and the certificate that it needs before it opens.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_stream::wrappers::TcpListenerStream;

use crate::config::Config;
use crate::pki::{self, Authority, Subject};
use crate::proto::resources::MachineStage;
use crate::state::{Phase, State};
use crate::times::POLL;
use crate::tls::ApiTls;
use crate::{Mode, Node, api};

const PORT: u16 = 50000;
const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) async fn run_in_maintenance(node: &Node) -> Result<Infallible> {
    let tls = Arc::new(ApiTls::maintenance(node.read(State::own_names))?);
    let listeners = listen(node).await;
    for id in ["containerd", "machined", "udevd"] {
        node.set_up(id);
    }
    node.update(|state| {
        state.boot.api = Some(tls);
        state.boot.mode = Mode::Maintenance;
        state.boot.stage = MachineStage::Maintenance;
    });
    serve(node, listeners).await
}

pub(super) async fn run(node: &Node) -> Result<Infallible> {
    node.set_phase("apid", Phase::Waiting, "Waiting for api certificates");
    let inputs = |state: &State| {
        let machine = &state.boot.config.machine;
        let mut hosts = state.own_names();
        hosts.extend(machine.cert_sans.iter().map(|name| name.to_string()));
        (hosts, machine.ca.clone(), machine.accepted_cas.clone())
    };
    let serving = async {
        node.until(|state| state.boot.api.is_some()).await;
        let mut listeners = listen(node).await;
        node.set_up("apid");
        loop {
            let addresses = node.read(State::public_addresses);
            tokio::select! {
                result = serve(node, listeners) => return result,
                () = node.until(|state| state.public_addresses() != addresses) => {}
            }
            listeners = listen(node).await;
        }
    };
    tokio::select! {
        never = node.follow(inputs, |(hosts, ..)| keep_certified(node, hosts)) => Ok(never),
        result = serving => result,
    }
}

async fn keep_certified(node: &Node, hosts: Vec<String>) {
    loop {
        let config = node.config();
        let signer = if config.is_control_plane() { Some(config) } else { find_trustd(node) };
        let Some(signer) = signer else {
            node.note("apid: waiting for a control plane with the same machine token and CA");
            sleep(POLL).await;
            continue;
        };
        match certify(node, &signer, hosts.clone()) {
            Ok(tls) => node.update(|state| state.boot.api = Some(Arc::new(tls))),
            Err(error) => return node.warn(error.context("apid")),
        }
        sleep(CERTIFICATE_LIFETIME / 2).await;
    }
}

/// A worker holds no CA key. It shows its machine token to a control plane that it trusts.
fn find_trustd(worker: &Node) -> Option<Arc<Config>> {
    let ours = worker.config();
    let trusted = ours.trusted_os_cas().ok()?;
    let control_planes = worker.known_control_planes().into_iter();
    let serving = control_planes.filter(|node| node.read(|state| state.boot.is_up("trustd")));
    serving.map(|node| node.config()).find(|theirs| {
        theirs.machine.token == ours.machine.token
            && pki::certificate(&theirs.machine.ca.crt).is_ok_and(|ca| trusted.contains(&ca))
    })
}

fn certify(node: &Node, signer: &Config, hosts: Vec<String>) -> Result<ApiTls> {
    let identity = Authority::load(&signer.machine.ca, "machine.ca")?.issue(Subject {
        name: &node.read(State::fqdn),
        hosts: hosts.clone(),
        lifetime: Some(CERTIFICATE_LIFETIME),
        ..Subject::default()
    })?;
    let issuer = pki::certificate(&signer.machine.ca.crt)?;
    ApiTls::mutual(&identity, hosts, issuer, node.config().trusted_os_cas()?)
}

/// Waits while another machine has the same address.
async fn listen(node: &Node) -> Vec<TcpListener> {
    let mut listeners = Vec::new();
    for address in node.read(State::public_addresses) {
        listeners.push(loop {
            match TcpListener::bind((address, PORT)).await {
                Ok(listener) => break listener,
                Err(error) => node.warn(format!("cannot listen on port {PORT}: {error}")),
            }
            sleep(POLL).await;
        });
    }
    listeners
}

async fn serve(node: &Node, listeners: Vec<TcpListener>) -> Result<Infallible> {
    let mut incoming = stream::select_all(listeners.into_iter().map(TcpListenerStream::new));
    let mut connections = JoinSet::new();
    while let Some(stream) = incoming.next().await {
        let stream = stream.context("apid cannot accept a connection")?;
        while connections.try_join_next().is_some() {}
        connections.spawn(api::serve_connection(node.clone(), stream));
    }
    std::future::pending().await
}
