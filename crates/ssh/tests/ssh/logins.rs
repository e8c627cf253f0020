use std::time::Duration;

use slipway_api::Kind;
use slipway_input::Environment;
use slipway_ssh::{Session, SshAgent, Target};
use tokio::net::TcpListener;

use crate::sshd::{PASSWORD, Sshd, tool};
use crate::{assert_says, connect, deadline, refusal, stdout};

fn with_agent(sshd: &Sshd, forward: bool) -> Target {
    let agent =
        Some(SshAgent::new(Some(sshd.path("agent")), &Environment::default()).forwarded(forward));
    Target { private_key: None, agent, ..sshd.target() }
}

#[tokio::test]
async fn keys_of_every_kind_log_in_however_they_were_pasted() {
    let sshd = Sshd::start("").await;
    for kind in [
        "ed25519",
        "ecdsa -b 521",
        "ecdsa -m PEM",
        "rsa -b 2048",
        "rsa -b 2048 -m PEM",
        "rsa -b 2048 -m PKCS8",
    ] {
        sshd.shell(&format!("rm id; ssh-keygen -qN '' -f id -t {kind}; cp id.pub authorized"));
        let clean = sshd.read("id");
        let messy = format!("\n  {}", clean.trim_end().replace('\n', " \r\n\t  "));
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        for text in [clean, messy, windows] {
            let session =
                connect(&Target { private_key: Some(text.into()), ..sshd.target() }).await;
            assert_eq!(stdout(&session, &["printenv", "USER"]).await, "tester\n", "{kind}");
        }
    }
}

#[tokio::test]
async fn an_unusable_key_is_explained_before_connecting() {
    let sshd = Sshd::start("").await;
    sshd.shell(
        "ssh-keygen -qN secret -a 1 -t ed25519 -f locked; head -3 id >cut
         for format in PEM PKCS8; do ssh-keygen -qN secret -t ecdsa -m $format -f $format; done",
    );
    for (file, wanted) in [
        ("locked", "has a passphrase"),
        ("PEM", "has a passphrase"),
        ("PKCS8", "has a passphrase"),
        ("cut", "the whole text"),
        ("id.pub", "not its path or the public key"),
    ] {
        let target = Target { private_key: Some(sshd.read(file).into()), ..sshd.target() };
        assert_says(refusal(&target).await, wanted);
    }
    assert_says(
        refusal(&Target { private_key: None, ..sshd.target() }).await,
        "needs a private key",
    );
    assert!(!sshd.path("log").exists());
}

#[tokio::test]
async fn a_refusal_lists_what_was_tried_and_no_secret() {
    let sshd = Sshd::start("").await;
    sshd.write("authorized", "");
    let (password, private_key) = (Some("hunter2".into()), sshd.target().private_key);
    let target = Target { password, private_key, ..with_agent(&sshd, false) };
    let error = refusal(&target).await;
    assert_eq!(error.kind, Kind::Unauthenticated);
    assert_says(&error, "no agent answers at");
    assert_says(&error, sshd.shell("ssh-keygen -lf id").split(' ').nth(1).unwrap());
    assert_says(&error, "refused the password, and accepts these methods: publickey, password");
    let shown = format!("{error} {error:?} {target} {target:?}");
    assert!(!shown.contains("hunter2") && !shown.contains("PRIVATE KEY"), "{shown}");
}

#[tokio::test]
async fn an_agent_logs_in_with_whichever_key_fits() {
    let sshd = Sshd::start("TrustedUserCAKeys ~/ca.pub").await;
    let _agent = sshd.start_agent().await;
    assert_says(refusal(&with_agent(&sshd, false)).await, "the agent holds no keys");
    sshd.shell("ssh-keygen -qN '' -t rsa -b 2048 -f rsa; cp rsa.pub authorized; ssh-add id rsa");
    connect(&with_agent(&sshd, false)).await;
    assert_says(sshd.read("log"), "ssh2: RSA SHA256:");

    sshd.shell(
        "ssh-keygen -qN '' -t ed25519 -f ca; ssh-keygen -qs ca -I test -n tester id.pub
         ssh-add -D; ssh-add id",
    );
    connect(&with_agent(&sshd, false)).await;
    assert_says(sshd.read("log"), "ssh2: ED25519-CERT SHA256:");
}

#[tokio::test]
async fn the_password_is_tried_even_after_the_agent_used_up_the_attempts() {
    let sshd = Sshd::start("MaxAuthTries 2").await;
    let _agent = sshd.start_agent().await;
    sshd.shell("for key in a b c d; do ssh-keygen -qN '' -t ed25519 -f $key; ssh-add $key; done");
    let target = with_agent(&sshd, false);
    assert_says(
        refusal(&target).await,
        "closed the connection when offered the agent's keys (it holds 4)",
    );
    connect(&Target { password: Some(PASSWORD.into()), ..target }).await;
    assert_says(sshd.read("log"), "Accepted password for tester");
}

#[tokio::test]
async fn the_agent_is_forwarded_only_on_request() {
    let sshd = Sshd::start("").await;
    assert_says(refusal(&with_agent(&sshd, true)).await, "cannot forward the SSH agent");
    let _agent = sshd.start_agent().await;
    sshd.shell("ssh-add id");
    let session = connect(&with_agent(&sshd, true)).await;
    for _ in 0..2 {
        assert_eq!(stdout(&session, &[&tool("ssh-add"), "-L"]).await, sshd.read("id.pub"));
    }
    let session = connect(&with_agent(&sshd, false)).await;
    assert!(!stdout(&session, &["env"]).await.contains("SSH_AUTH_SOCK"));
}

#[tokio::test]
async fn a_silent_host_is_given_up_and_one_that_hangs_up_is_unreachable() {
    let sshd = Sshd::start("").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = Target { port: listener.local_addr().unwrap().port(), ..sshd.target() };
    let (error, ()) = tokio::join!(refusal(&target), async { drop(listener.accept().await) });
    assert_eq!(error.kind, Kind::Unreachable, "{error}");
    let error = Session::connect(&target, &deadline().within(Duration::from_millis(50))).await;
    assert_says(error.unwrap_err(), "gave up after 50ms waiting for SSH to tester@127.0.0.1:");
}

#[tokio::test]
async fn a_passphrase_opens_a_key_and_a_certificate_vouches_for_it() {
    let sshd = Sshd::start("TrustedUserCAKeys ~/ca.pub").await;
    sshd.shell("ssh-keygen -qN '' -t ed25519 -f ca");
    for kind in ["ed25519 -a 1", "rsa -b 2048 -m PEM"] {
        sshd.shell(&format!(
            "rm -f locked; ssh-keygen -qN 'open sesame' -t {kind} -f locked
             ssh-keygen -qs ca -I test -n tester locked.pub"
        ));
        let target = Target {
            private_key: Some(sshd.read("locked").into()),
            passphrase: Some("open sesame".into()),
            certificate: Some(sshd.read("locked-cert.pub")),
            ..sshd.target()
        };
        connect(&target).await;
        let bare = Target { certificate: None, ..target.clone() };
        assert_says(refusal(&bare).await, "the server refused the key");
        let wrong = Target { passphrase: Some("barley".into()), ..target.clone() };
        assert_says(refusal(&wrong).await, "cannot be decrypted with that passphrase");
        let other = Target { private_key: sshd.target().private_key, ..target };
        assert_says(refusal(&other).await, "is for another private key");
    }
}

#[tokio::test]
async fn a_bastion_carries_the_connection_or_says_why_not() {
    let inner = Sshd::start("").await;
    for (settings, works) in [("", true), ("AllowTcpForwarding no", false)] {
        let outer = Sshd::start(settings).await;
        let bastion = Some(std::sync::Arc::new(connect(&outer.target()).await) as _);
        let target = Target { bastion, ..inner.target() };
        if works {
            let session = connect(&target).await;
            drop(target);
            let home = stdout(&session, &["printenv", "HOME"]).await;
            assert_eq!(std::path::Path::new(home.trim()), inner.path(""));
            assert_says(outer.read("log"), "direct-tcpip");
        } else {
            assert_says(refusal(&target).await, "does not allow forwarding");
        }
    }
}
