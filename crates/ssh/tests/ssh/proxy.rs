use std::io;

use slipway_ssh::{Socks5, Target};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::sshd::Sshd;
use crate::{assert_says, connect, refusal, stdout};

async fn counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// RFC 1928 and 1929, for a proxy that alone knows where `node.test` is.
async fn relay(mut client: TcpStream, needs_login: bool, port: u16) -> io::Result<()> {
    assert_eq!(client.read_u8().await?, 5);
    let method = if needs_login { 2 } else { 0 };
    if !counted(&mut client).await?.contains(&method) {
        return client.write_all(&[5, 0xff]).await;
    }
    client.write_all(&[5, method]).await?;
    if needs_login {
        assert_eq!(client.read_u8().await?, 1);
        let (user, password) = (counted(&mut client).await?, counted(&mut client).await?);
        if user != b"me" || password != b"open sesame" {
            return client.write_all(&[1, 1]).await;
        }
        client.write_all(&[1, 0]).await?;
    }
    assert_eq!(client.read_u32().await?.to_be_bytes(), [5, 1, 0, 3], "CONNECT to a name");
    assert_eq!(counted(&mut client).await?, b"node.test");
    assert_eq!(client.read_u16().await?, 22);
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn through_proxy(sshd: &Sshd, needs_login: bool, password: Option<&str>) -> Target {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (server, port) = (listener.local_addr().unwrap().to_string(), sshd.port);
    tokio::spawn(async move { relay(listener.accept().await?.0, needs_login, port).await });
    let username = password.map(|_| "me".into());
    let socks5 = Some(Socks5 { server, username, password: password.map(Into::into) });
    Target { host: "node.test".into(), port: 22, socks5, ..sshd.target() }
}

#[tokio::test]
async fn the_proxy_resolves_the_host_whose_name_is_recorded() {
    let sshd = Sshd::start("").await;
    for password in [None, Some("open sesame")] {
        let session = connect(&through_proxy(&sshd, password.is_some(), password).await).await;
        assert_eq!(stdout(&session, &["echo", "hello"]).await, "hello\n");
    }
    assert!(sshd.read("known_hosts").starts_with("node.test ssh-ed25519 "));
}

#[tokio::test]
async fn a_proxy_that_refuses_is_named() {
    let sshd = Sshd::start("").await;
    for password in [None, Some("hunter2")] {
        let target = through_proxy(&sshd, true, password).await;
        let error = refusal(&target).await.to_string();
        assert_says(&error, "SOCKS5 proxy 127.0.0.1:");
        assert_says(&error, "auth");
        assert!(!format!("{error} {target:?}").contains("hunter2"));
    }
}
