use std::time::Duration;

use slipway_api::Kind;
use slipway_ssh::Target;
use slipway_wait::{CancellationToken, Deadline};
use tokio::io::{AsyncReadExt, empty, repeat};

use crate::sshd::Sshd;
use crate::{BrokenReader, assert_says, connect, deadline, long_text, stdout, until};

#[tokio::test]
async fn arguments_stay_text() {
    let sshd = Sshd::start("").await;
    let session = connect(&sshd.target()).await;
    let ascii: String = ('\x01'..='\x7f').collect();
    let words =
        ["", "a b", "it's", "''", "$HOME", "$(echo a)", "`echo a`", "*", "~", "\\", "é", &ascii];
    let echoed = stdout(&session, &[&["printf", r"%s\0"], &words[..]].concat()).await;
    assert_eq!(echoed.split_terminator('\0').collect::<Vec<_>>(), words);
    for program in ["A=b", "if"] {
        assert_eq!(session.run(&[program], empty(), &deadline()).await.unwrap().status, 127);
    }
    for argv in [&[][..], &["echo", "a\0b"], &["echo", &"a".repeat(128 << 10)]] {
        assert_eq!(session.run(argv, empty(), &deadline()).await.unwrap_err().kind, Kind::Invalid);
    }
}

#[tokio::test]
async fn input_and_output_flow_at_once_and_the_status_comes_back() {
    let sshd = Sshd::start("").await;
    let session = connect(&sshd.target()).await;
    let text = long_text();
    let sent = text.clone();
    let run = tokio::spawn(async move {
        let script = ["sh", "-c", "cat; echo oops >&2; exit 3"];
        session.run(&script, sent.as_bytes(), &deadline()).await
    });
    let output = run.await.unwrap().unwrap();
    assert!(output.stdout == text);
    assert_eq!(format!("{output:?}"), r#"Output { status: 3, stderr: "oops\n", .. }"#);
}

#[tokio::test]
async fn output_is_bounded_and_unread_input_is_no_error() {
    let sshd = Sshd::start("MaxSessions 2").await;
    let session = connect(&sshd.target()).await;
    let error = session.run(&["yes"], empty(), &deadline()).await.unwrap_err();
    assert_says(error, "it printed more than 16 MiB");
    let noisy = session.run(&["sh", "-c", "seq 99999 >&2"], empty(), &deadline()).await.unwrap();
    assert_eq!(noisy.stderr.len(), 64 << 10);
    assert!(noisy.stderr.ends_with("\n99999\n"));
    for _ in 0..4 {
        assert_eq!(session.run(&["false"], repeat(0), &deadline()).await.unwrap().status, 1);
    }
}

#[tokio::test]
async fn an_end_without_a_status_is_an_error() {
    let sshd = Sshd::start("").await;
    let session = connect(&sshd.target()).await;
    let killed = session.run(&["eval", "kill -KILL $$"], empty(), &deadline()).await;
    assert_says(killed.unwrap_err(), "killed by signal KILL");
    let broken = session.run(&["cat"], b"half".chain(BrokenReader), &deadline()).await;
    assert_says(broken.unwrap_err(), "cannot read its input: bad sector");
    // The shell's parent is the server process of this connection.
    for argv in [&["eval", "kill -KILL $PPID"][..], &["true"]] {
        let lost = session.run(argv, empty(), &deadline()).await;
        assert_says(lost.unwrap_err(), "the connection was lost");
    }
}

#[tokio::test]
async fn ctrl_c_stops_the_remote_program() {
    let sshd = Sshd::start("").await;
    let session = connect(&sshd.target()).await;
    let cancel = CancellationToken::new();
    let interruptible = Deadline::new(Duration::MAX, cancel.clone());
    let script = ["sh", "-c", "trap ': >stopped; exit' TERM; : >started; sleep 90 & wait"];
    let (outcome, ()) = tokio::join!(session.run(&script, empty(), &interruptible), async {
        until("the start", || sshd.path("started").exists()).await;
        cancel.cancel();
    });
    drop(session);
    assert_says(outcome.unwrap_err(), "interrupted while waiting for `sh` on tester@127.0.0.1");
    until("SIGTERM", || sshd.path("stopped").exists()).await;
}

#[tokio::test]
async fn only_other_users_than_root_go_through_sudo() {
    let sshd = Sshd::start("").await;
    // The real sudo needs root. This one shows what it was asked.
    sshd.shell(r#"printf '#!/bin/sh\nprintf "<%%s>" "$@"\n' >sudo; chmod +x sudo"#);
    for (user, wanted) in [("tester", "<-n><--><echo><a b>"), ("root", "a b\n")] {
        let session = connect(&Target { user: user.into(), ..sshd.target() }).await;
        let output = session.run_as_root(&["echo", "a b"], empty(), &deadline()).await;
        assert_eq!(output.unwrap().stdout, wanted);
    }
}
