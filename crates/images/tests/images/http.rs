use std::time::{Duration, UNIX_EPOCH};

use rustls::version::{TLS12, TLS13};
use slipway_api::Kind;
use slipway_images::{Checksum, Fetch, Source, SourceProbe, Transport, fetch, probe};
use slipway_wait::{CancellationToken, Deadline};
use tokio::io::AsyncReadExt;

use crate::server::{answer, listen, reply, serve, serve_tls};
use crate::{compress, deadline, digest, is_empty, noise};

fn with_secrets(address: std::net::SocketAddr) -> Source {
    format!("http://me:hunter2@{address}/disk?sig=hunter2").parse().unwrap()
}

#[tokio::test]
async fn a_redirect_is_followed_and_is_told_no_secret() {
    let content = noise(600_000);
    let packed = compress("gz", &content);
    let checksum = Checksum::new("sha256", &digest("sha256", &packed)).unwrap();
    let mirror = serve(move |head| {
        assert!(!head.contains("hunter2") && !head.contains("authorization"), "{head}");
        reply("200 OK\r\ncontent-encoding: gzip", &packed)
    });
    let moved = format!("302 Found\r\nlocation: http://{}/elsewhere", mirror.await);
    let origin = serve(move |head| {
        assert!(
            head.starts_with("GET /disk?sig=hunter2 ") && head.contains("Basic bWU6aHVudGVyMg==")
        );
        reply(&moved, b"")
    });
    let request = Fetch {
        compression: Some("gz".parse().unwrap()),
        checksum: Some(checksum),
        ..Fetch::new(with_secrets(origin.await))
    };
    let image = fetch(request, &deadline()).await.unwrap();
    assert!(std::fs::read(image.path()).unwrap() == content);
}

#[tokio::test]
async fn each_failure_has_its_own_error_with_no_secret_and_no_file_left() {
    let packed = compress("xz", &noise(9000));
    let whole = reply("200 OK", &packed);
    let cut = whole[..whole.len() - packed.len() + 4000].to_vec();
    let chunk = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n".to_vec();
    for (bytes, compression, wanted) in [
        (reply("404 Not Found", b"no"), None, "the server answered 404 Not Found"),
        (reply("206 Partial Content", b"no"), None, "the server answered 206"),
        (reply("302 Found\r\nlocation: /disk?sig=hunter2", b""), None, "too many redirects"),
        (cut.clone(), None, "was cut off after 4000 bytes"),
        (cut, Some("xz"), "was cut off after 4000 bytes"),
        (chunk, None, "was cut off after 2 bytes"),
        (whole.clone(), Some("zst"), "cannot decompress"),
        (whole, Some("xz"), "the md5 checksum of"),
    ] {
        let address = serve(move |_| bytes.clone()).await;
        let temp = tempfile::tempdir().unwrap();
        let request = Fetch {
            compression: compression.map(|it| it.parse().unwrap()),
            checksum: Some(Checksum::new("md5", &"0".repeat(32)).unwrap()),
            temp_dir: Some(temp.path().into()),
            ..Fetch::new(with_secrets(address))
        };
        let error = fetch(request, &deadline()).await.unwrap_err();
        let text = error.to_string();
        assert!(
            text.contains(wanted) && text.contains(&format!("http://{address}/disk")),
            "{text}"
        );
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
        assert!(is_empty(&temp));
    }
}

#[tokio::test]
async fn ctrl_c_ends_a_stalled_download_and_hangs_up() {
    let (listener, address) = listen().await;
    let (temp, cancel) = (tempfile::tempdir().unwrap(), CancellationToken::new());
    let request = Fetch { temp_dir: Some(temp.path().into()), ..Fetch::new(with_secrets(address)) };
    let server = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        // More than the sockets can hold, so the client is reading the body when this returns.
        let start = [&b"HTTP/1.1 200 OK\r\n\r\n"[..], &vec![0; 64 << 20]].concat();
        answer(&mut stream, |_| start.clone()).await;
        cancel.cancel();
        deadline().race("a hang-up", stream.read_u8()).await.unwrap().unwrap_err();
    };
    let interruptible = Deadline::new(Duration::MAX, cancel.clone());
    let (outcome, ()) = tokio::join!(fetch(request, &interruptible), server);
    let wanted = format!("interrupted while waiting for http://{address}/disk");
    assert_eq!(outcome.unwrap_err().to_string(), wanted);
    assert!(is_empty(&temp));
}

#[tokio::test]
async fn a_silent_server_is_given_up_at_the_deadline() {
    let (_listener, address) = listen().await;
    let soon = deadline().within(Duration::from_millis(50));
    let source = with_secrets(address);
    assert_eq!(fetch(Fetch::new(source.clone()), &soon).await.unwrap_err().kind, Kind::TimedOut);
    assert_eq!(
        probe(&source, &Transport::default(), &soon).await.unwrap_err().kind,
        Kind::TimedOut
    );
}

#[tokio::test]
async fn probing_reads_the_headers_even_where_head_is_refused() {
    for method in ["HEAD", "GET"] {
        let address = serve(move |head| {
            if !head.starts_with(method) {
                return reply("403 Forbidden", b"");
            }
            b"HTTP/1.1 200 OK\r\ncontent-length: 5000000000\r\netag: \"v1\"\r\n\
              last-modified: Sun, 09 Sep 2001 01:46:40 GMT\r\n\r\n"
                .to_vec()
        });
        let seen = probe(&with_secrets(address.await), &Transport::default(), &deadline()).await;
        let modified = Some(UNIX_EPOCH + Duration::from_secs(1_000_000_000));
        let tag = Some("\"v1\"".into());
        assert_eq!(seen.unwrap(), SourceProbe { size: Some(5_000_000_000), modified, tag });
    }
}

#[tokio::test]
async fn the_transport_decides_which_servers_are_trusted() {
    for (version, insecure, tls13_only, refusal) in [
        (&TLS13, false, false, Some("certificate")),
        (&TLS13, true, true, None),
        (&TLS12, true, false, None),
        (&TLS12, true, true, Some("ProtocolVersion")),
    ] {
        let source = format!("https://{}/disk", serve_tls(version).await).parse().unwrap();
        let request = Fetch { transport: Transport { insecure, tls13_only }, ..Fetch::new(source) };
        match (fetch(request, &deadline()).await, refusal) {
            (Ok(image), None) => assert_eq!(std::fs::read(image.path()).unwrap(), b"image"),
            (Err(error), Some(cause)) => assert!(error.to_string().contains(cause), "{error}"),
            (outcome, _) => panic!("{version:?}, {insecure}, {tls13_only}: {outcome:?}"),
        }
    }
}
