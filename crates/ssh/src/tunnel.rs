use std::io::{self, ErrorKind};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use russh::ChannelOpenFailure;

use crate::{Dial, Session, Stream};

impl Dial for Session {
    fn dial<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<Box<dyn Stream>>> {
        Session::dial(self, host, port).boxed()
    }
}

impl Session {
    /// Has the host connect to an address. The error is `ConnectionRefused` only if it tried.
    pub async fn dial(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        let opened = self.link.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await;
        let (kind, problem) = match opened {
            Ok(channel) => return Ok(Box::new(channel.into_stream())),
            Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)) => {
                (ErrorKind::ConnectionRefused, format!("cannot connect to {host} port {port}"))
            }
            Err(russh::Error::ChannelOpenFailure(_)) => (
                ErrorKind::PermissionDenied,
                "does not allow forwarding (see AllowTcpForwarding in its sshd_config)".into(),
            ),
            Err(_) => (ErrorKind::NotConnected, "is no longer connected".into()),
        };
        Err(io::Error::new(kind, format!("{} {problem}", self.target)))
    }
}
