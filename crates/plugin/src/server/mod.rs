//! The process side of a plugin: handshake, transport and shutdown.

mod crypto;
mod logging;
mod replies;
mod service;
mod socket;
mod tls;

pub use service::Service;

use std::io::{self, Write};
use std::sync::Arc;

use slipway_input::Environment;
use slipway_wait::CancellationToken;
use tonic::{Request, Response, Status};

use crate::{Provider, protocol as pb};

mod controller {
    tonic::include_proto!("plugin");
}

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A plan carries each value three times, and inline manifests reach megabytes.
const LARGEST_MESSAGE: usize = 256 << 20;

/// Who started the plugin.
pub enum Mode {
    /// Terraform or OpenTofu.
    Plugin,
    /// A developer, who points the CLIs at it under these source addresses.
    Debug { sources: Vec<String> },
}

/// Serves a provider until the CLI is done with it, or in debug mode until Ctrl-C.
pub fn serve<P: Provider>(mode: Mode) -> io::Result<()> {
    if matches!(mode, Mode::Plugin) {
        check_caller()?;
    }
    logging::start();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let served = runtime.block_on(run::<P>(mode));
    runtime.shutdown_background();
    served
}

fn check_caller() -> io::Result<()> {
    if std::env::var("TF_PLUGIN_MAGIC_COOKIE").as_deref() != Ok(COOKIE) {
        return Err(io::Error::other(
            "this is a provider plugin, for Terraform or OpenTofu to start; \
             to run it by hand, pass --debug",
        ));
    }
    match std::env::var("PLUGIN_PROTOCOL_VERSIONS") {
        Ok(offered) if !offered.split(',').any(|version| version == "6") => Err(io::Error::other(
            format!("this provider needs plugin protocol 6, and the CLI offers only {offered}"),
        )),
        _ => Ok(()),
    }
}

async fn run<P: Provider>(mode: Mode) -> io::Result<()> {
    let done = CancellationToken::new();
    let service = Service::<P>::new(Environment::of_process());
    // Both must watch from before the handshake, after which the CLI may do anything.
    let (interrupted, orphaned) = (socket::interrupted()?, socket::orphaned());
    let tls = match (&mode, std::env::var("PLUGIN_CLIENT_CERT")) {
        (Mode::Plugin, Ok(pem)) if !pem.is_empty() => Some(tls::Identity::pinned_to(&pem)?),
        _ => None,
    };
    let listener = socket::Listener::bind().await.inspect_err(|cause| {
        // The CLI hides standard error, but shows a first line that is not a handshake.
        if matches!(mode, Mode::Plugin) {
            writeln!(io::stdout(), "{cause}").ok();
        }
    })?;
    let (network, address) = (socket::NETWORK, listener.address()?);

    let mut stdout = io::stdout();
    match &mode {
        Mode::Plugin => {
            let certificate = tls.as_ref().map_or("", |tls| &tls.announced);
            writeln!(stdout, "1|6|{network}|{address}|grpc|{certificate}")?;
        }
        Mode::Debug { sources } => {
            let reattach = serde_json::json!({
                "Protocol": "grpc",
                "ProtocolVersion": 6,
                "Pid": std::process::id(),
                "Test": true,
                "Addr": { "Network": network, "String": address },
            });
            let all: serde_json::Value = sources.iter().map(|s| (s, reattach.clone())).collect();
            let quoted = all.to_string().replace('\'', r"'\''");
            writeln!(stdout, "TF_REATTACH_PROVIDERS='{quoted}'")?;
        }
    }
    stdout.flush()?;
    replies::locate_panics();

    let provider = pb::provider_server::ProviderServer::new(service)
        .max_decoding_message_size(LARGEST_MESSAGE);
    let controller =
        controller::grpc_controller_server::GrpcControllerServer::new(Controller(done.clone()));
    let router = tonic::transport::Server::builder().add_service(provider).add_service(controller);
    let served = listener.serve(router, tls.map(|tls| Arc::new(tls.config)), done.clone());

    let stopped = async {
        match mode {
            // Ctrl-C, or the SIGTERM of a cancelled CI job, reaches the whole process group. The
            // CLI answers with StopProvider, and needs us alive to return partial state.
            Mode::Plugin => orphaned.await,
            Mode::Debug { .. } => interrupted.await,
        }
    };
    tokio::select! {
        result = served => result.map_err(io::Error::other),
        () = stopped => Ok(()),
    }
}

struct Controller(CancellationToken);

#[tonic::async_trait]
impl controller::grpc_controller_server::GrpcController for Controller {
    async fn shutdown(
        &self,
        _: Request<controller::Nothing>,
    ) -> Result<Response<controller::Nothing>, Status> {
        self.0.cancel();
        Ok(Response::new(controller::Nothing {}))
    }
}
