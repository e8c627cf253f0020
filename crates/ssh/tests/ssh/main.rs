mod commands;
mod files;
mod host_keys;
mod logins;
mod proxy;
mod sshd;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use slipway_api::Error;
use slipway_ssh::{Session, Target};
use slipway_wait::{CancellationToken, Deadline};
use tokio::io::{AsyncRead, ReadBuf};

fn deadline() -> Deadline {
    Deadline::new(Duration::from_secs(60), CancellationToken::new())
}

async fn connect(target: &Target) -> Session {
    // Spawned to show that the future can be, as a provider needs.
    let target = target.clone();
    tokio::spawn(async move { Session::connect(&target, &deadline()).await })
        .await
        .unwrap()
        .unwrap()
}

async fn refusal(target: &Target) -> Error {
    Session::connect(target, &deadline()).await.unwrap_err()
}

async fn stdout(session: &Session, argv: &[&str]) -> String {
    let output = session.run(argv, tokio::io::empty(), &deadline()).await.unwrap();
    assert_eq!(output.status, 0, "{output:?}");
    output.stdout
}

#[track_caller]
fn assert_says(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "{wanted:?} is not in {text:?}");
}

async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let mut wait = deadline().waiting_for(what);
    while !holds() {
        wait.pause("not yet").await.unwrap();
    }
}

/// More than an SSH window of text in which no two lines are alike.
fn long_text() -> String {
    (0..700_000).map(|number| format!("{number}\n")).collect()
}

struct BrokenReader;

impl AsyncRead for BrokenReader {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, _: &mut ReadBuf) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::Error::other("bad sector")))
    }
}
