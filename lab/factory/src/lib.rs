//! A small Talos Image Factory over HTTP. Its images hold nothing but a label that says what they
//! stand for. `docs/lab.md` says what it leaves out.

mod catalog;
mod extensions;
mod go_yaml;
mod image;
mod refusal;
mod routes;
mod schematic;
mod store;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use routes::OnRequest;
use schematic::Schematic;
use store::{Store, lock};

/// A running factory. It stops when it is dropped.
pub struct Factory {
    address: SocketAddr,
    store: Arc<Store>,
    _server: JoinSet<io::Result<()>>,
}

impl Factory {
    /// Listens on a free port of `host`.
    pub async fn start(host: Ipv4Addr, on_request: OnRequest) -> io::Result<Self> {
        let listener = TcpListener::bind((host, 0)).await?;
        let (address, store) = (listener.local_addr()?, Arc::<Store>::default());
        // The real one stores the plain schematic when it starts.
        store.put(Schematic::default());
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, routes::all(store.clone(), on_request)).into_future());
        Ok(Self { address, store, _server: server })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The stored text of a schematic.
    pub fn schematic(&self, id: &str) -> Option<String> {
        self.store.get(id).ok().map(|schematic| schematic.marshal())
    }

    /// The extensions in an image, if this factory could build it.
    pub fn extensions(&self, id: &str, tag: &str) -> Option<Vec<&'static str>> {
        self.store.get(id).ok()?.extensions(&catalog::Release::find(tag).ok()?).ok()
    }

    /// Answers one more of the coming requests with a 503.
    pub fn fail_once(&self) {
        lock(&self.store.failures).push_back(StatusCode::SERVICE_UNAVAILABLE);
    }

    /// Refuses an installer of this factory that it could not build. Other registries' pass.
    pub fn check_installer(&self, reference: &str) -> Result<(), String> {
        let Some(name) = reference.strip_prefix(&format!("{}/", self.address)) else {
            return Ok(());
        };
        let name = name.split('@').next().unwrap_or_default();
        let Some((kind, (id, tag))) =
            name.split_once('/').and_then(|(kind, rest)| Some((kind, rest.split_once(':')?)))
        else {
            return Err("not found".into());
        };
        let plain = kind.strip_suffix("-secureboot").unwrap_or(kind);
        if plain != "installer" && !plain.ends_with("-installer") {
            return Err(format!("invalid image: {kind}"));
        }
        self.store.buildable(id, tag).map(drop).map_err(|(_, why)| why)
    }
}
