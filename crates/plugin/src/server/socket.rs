//! Where the CLI connects: a Unix socket in a private folder, or on Windows a loopback port.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
pub use platform::{Listener, NETWORK, interrupted, orphaned};
use slipway_wait::CancellationToken;
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::Router;

/// Handshakes run side by side and are bounded, so a silent client cannot keep the CLI out.
const HANDSHAKES_AT_ONCE: usize = 64;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// Lets the reply to Shutdown leave, without waiting for a client that stays connected.
const LAST_REPLIES: Duration = Duration::from_millis(100);

const PARENT_POLL: Duration = Duration::from_millis(500);

impl Listener {
    pub async fn serve(
        self,
        router: Router,
        tls: Option<Arc<rustls::ServerConfig>>,
        done: CancellationToken,
    ) -> Result<(), tonic::transport::Error> {
        let (connections, _folder) = self.into_stream();
        let served = async {
            let Some(tls) = tls else {
                return router.serve_with_incoming_shutdown(connections, done.cancelled()).await;
            };
            let acceptor = TlsAcceptor::from(tls);
            let secured = connections
                .map_ok(|connection| {
                    let handshake =
                        tokio::time::timeout(HANDSHAKE_LIMIT, acceptor.accept(connection));
                    async { handshake.await? }
                })
                .try_buffer_unordered(HANDSHAKES_AT_ONCE)
                .filter(|connection: &io::Result<_>| {
                    if let Err(cause) = connection {
                        tracing::warn!("refused a connection: {cause}");
                    }
                    std::future::ready(connection.is_ok())
                });
            router.serve_with_incoming_shutdown(secured, done.cancelled()).await
        };
        let overdue = async {
            done.cancelled().await;
            tokio::time::sleep(LAST_REPLIES).await;
        };
        tokio::select! {
            result = served => result,
            () = overdue => Ok(()),
        }
    }
}

#[cfg(unix)]
mod platform {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::parent_id;
    use std::path::Path;

    use tempfile::TempDir;
    use tokio::signal::unix::{SignalKind, signal};
    use tokio_stream::wrappers::UnixListenerStream;

    use super::{PARENT_POLL, io};

    pub const NETWORK: &str = "unix";
    /// A socket's whole path must fit in about 100 bytes.
    const LONGEST_FOLDER: usize = 70;

    pub struct Listener {
        socket: tokio::net::UnixListener,
        folder: TempDir,
    }

    impl Listener {
        pub async fn bind() -> io::Result<Self> {
            let temp = Some(std::env::temp_dir()).filter(|d| d.as_os_str().len() <= LONGEST_FOLDER);
            let temp = temp.unwrap_or_else(|| "/tmp".into());
            Self::bind_in(&temp).map_err(|cause| {
                let message = format!(
                    "Slipway cannot create its socket in the temporary directory {}: {cause}. \
                     Set TMPDIR to a directory that exists, is writable, and has a path of at \
                     most {LONGEST_FOLDER} characters.",
                    temp.display()
                );
                io::Error::new(cause.kind(), message)
            })
        }

        fn bind_in(temp: &Path) -> io::Result<Self> {
            let folder = tempfile::Builder::new()
                .prefix("slipway")
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(temp)?;
            Ok(Self { socket: tokio::net::UnixListener::bind(folder.path().join("grpc"))?, folder })
        }

        pub fn address(&self) -> io::Result<String> {
            Ok(self.folder.path().join("grpc").display().to_string())
        }

        pub(super) fn into_stream(self) -> (UnixListenerStream, TempDir) {
            (UnixListenerStream::new(self.socket), self.folder)
        }
    }

    /// From this call on, the signals no longer end the process.
    pub fn interrupted() -> io::Result<impl Future<Output = ()>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }

    /// Ends once the CLI was killed: nobody is left to save what we would go on to do.
    pub fn orphaned() -> impl Future<Output = ()> {
        let parent = parent_id();
        async move {
            while parent_id() == parent {
                tokio::time::sleep(PARENT_POLL).await;
            }
        }
    }
}

#[cfg(windows)]
mod platform {
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
    use tonic::transport::server::TcpIncoming;

    use super::{PARENT_POLL, io};

    pub const NETWORK: &str = "tcp";

    pub fn interrupted() -> io::Result<impl Future<Output = ()>> {
        let mut ctrl_c = tokio::signal::windows::ctrl_c()?;
        Ok(async move { ctrl_c.recv().await.unwrap_or_default() })
    }

    /// Ends once the CLI was killed. Windows goes on naming a dead parent, and reuses its ID, so
    /// the parent is known by when it started.
    pub fn orphaned() -> impl Future<Output = ()> {
        fn look_up(id: Pid) -> Option<(Option<Pid>, u64)> {
            let (mut system, only) = (System::new(), ProcessesToUpdate::Some(&[id]));
            system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
            system.process(id).map(|process| (process.parent(), process.start_time()))
        }
        let parent = look_up(Pid::from_u32(std::process::id())).and_then(|(parent, _)| parent);
        let at_first = parent.and_then(look_up);
        async move {
            while parent.and_then(look_up) == at_first {
                tokio::time::sleep(PARENT_POLL).await;
            }
        }
    }

    pub struct Listener(tokio::net::TcpListener);

    impl Listener {
        pub async fn bind() -> io::Result<Self> {
            tokio::net::TcpListener::bind("127.0.0.1:0").await.map(Self)
        }

        pub fn address(&self) -> io::Result<String> {
            Ok(self.0.local_addr()?.to_string())
        }

        // Nagle's delay would triple the time of a large plan.
        pub(super) fn into_stream(self) -> (TcpIncoming, ()) {
            (TcpIncoming::from(self.0).with_nodelay(Some(true)), ())
        }
    }
}
