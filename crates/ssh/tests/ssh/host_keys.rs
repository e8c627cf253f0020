use std::os::unix::fs::MetadataExt;

use slipway_api::Kind;
use slipway_ssh::{HostKeyRefusal, Pin, Target, Trust};

use crate::sshd::{PASSWORD, Sshd};
use crate::{assert_says, connect, refusal};

// The listener needs a thread of its own while this one waits for `ssh`.
#[tokio::test(flavor = "multi_thread")]
async fn first_use_records_one_line_that_openssh_trusts() {
    let sshd = Sshd::start("").await;
    let target = Target { trust: Trust::KnownHosts(sshd.path("new/hosts")), ..sshd.target() };
    tokio::join!(connect(&target), connect(&target), connect(&target));
    assert_eq!(sshd.read("new/hosts").lines().count(), 1);
    assert_eq!(sshd.path("new").metadata().unwrap().mode() & 0o777, 0o700);
    sshd.shell(&format!(
        "ssh -F none -o BatchMode=yes -o StrictHostKeyChecking=yes -o UserKnownHostsFile=new/hosts \
         -o ConnectTimeout=30 -i id -p {} tester@127.0.0.1 true",
        sshd.port
    ));
}

#[tokio::test]
async fn a_changed_key_stops_every_credential_and_the_advice_works() {
    for kind in ["ed25519", "ecdsa"] {
        let sshd = Sshd::start("").await;
        let target = Target { password: Some(PASSWORD.into()), ..sshd.target() };
        sshd.write("known_hosts", &format!("other.test {}", sshd.read("id.pub").trim()));
        connect(&target).await;
        assert_says(sshd.read("log"), "userauth-request");
        let recorded = sshd.read("known_hosts");

        sshd.shell(&format!("rm host log; ssh-keygen -qN '' -f host -t {kind}"));
        let error = refusal(&target).await;
        assert!(
            matches!(error.find_cause(), Some(HostKeyRefusal::Changed { line: 2, .. })),
            "{error}"
        );
        assert_says(&error, sshd.shell("ssh-keygen -lf host").split(' ').nth(1).unwrap());
        assert!(!sshd.read("log").contains("userauth-request"));
        assert_eq!(sshd.read("known_hosts"), recorded);

        sshd.shell(error.to_string().split('`').nth(1).unwrap());
        connect(&target).await;
    }
}

#[tokio::test]
async fn a_host_is_asked_for_the_type_of_key_that_is_recorded() {
    let sshd = Sshd::start("HostKey ~/rsa\nHostKey ~/ecdsa").await;
    sshd.shell("ssh-keygen -qN '' -t rsa -b 2048 -f rsa; ssh-keygen -qN '' -t ecdsa -f ecdsa");
    for key in ["rsa.pub", "ecdsa.pub"] {
        let line = format!("[127.0.0.1]:{} {}", sshd.port, sshd.read(key));
        sshd.write("known_hosts", &line);
        connect(&sshd.target()).await;
        assert_eq!(sshd.read("known_hosts"), line);
    }
}

#[tokio::test]
async fn the_file_is_read_as_openssh_reads_it() {
    let sshd = Sshd::start("").await;
    let name = format!("[127.0.0.1]:{}", sshd.port);
    let (right, wrong) = (sshd.read("host.pub"), sshd.read("id.pub"));
    sshd.write("hashed", &format!("{name} {wrong}"));
    sshd.shell("ssh-keygen -Hf hashed");
    for (file, refused) in [
        (sshd.read("hashed"), Some("has changed")),
        (format!("nonsense\r\n\n  a,{name}\t{wrong}"), Some("differs from line 3")),
        (format!("[127.0.?.*]:* {wrong}"), Some("has changed")),
        (format!("{name} {right}@revoked * {right}"), Some("revoked by line 2")),
        (format!("{name} {wrong}{name} {right}"), None),
        (format!("*,!{name} {wrong}"), None),
        (format!("#a,{name} {wrong}"), None),
        (format!("127.0.0.1 {wrong}"), None),
    ] {
        sshd.write("known_hosts", &file);
        match refused {
            Some(wanted) => assert_says(refusal(&sshd.target()).await, wanted),
            None => drop(connect(&sshd.target()).await),
        }
    }
}

#[tokio::test]
async fn nothing_is_trusted_without_a_usable_file_and_name() {
    let sshd = Sshd::start("").await;
    let error =
        refusal(&Target { trust: Trust::KnownHosts(sshd.path("id/hosts")), ..sshd.target() }).await;
    assert!(error.message.starts_with("cannot read or update the SSH host keys"), "{error}");
    for host in ["", "*", "a,b", "a\nb"] {
        assert_says(
            refusal(&Target { host: host.into(), ..sshd.target() }).await,
            "not a host name",
        );
    }
}

#[tokio::test]
async fn a_pin_takes_a_key_of_any_type_or_a_fingerprint_and_no_other_key() {
    let sshd = Sshd::start("HostKey ~/rsa").await;
    sshd.shell("ssh-keygen -qN '' -t rsa -b 2048 -f rsa");
    let pinned =
        |text: &str| Target { trust: Trust::Pinned(text.parse().unwrap()), ..sshd.target() };
    let error = refusal(&pinned(&sshd.read("id.pub"))).await;
    assert_eq!(error.kind, Kind::Untrusted);
    assert!(matches!(error.find_cause(), Some(HostKeyRefusal::Unexpected { .. })), "{error}");
    assert!(!sshd.read("log").contains("userauth-request"));

    let first = connect(&Target { trust: Trust::FirstUse, ..sshd.target() }).await;
    let recorded = first.host_key().to_string();
    assert!(sshd.read("host.pub").starts_with(&recorded));
    assert_says(&error, &recorded);
    let fingerprint = sshd.shell("ssh-keygen -lf host | cut -d' ' -f2");
    let scanned = format!("\u{feff}# a comment\r\nsome.host {}\r\n", sshd.read("rsa.pub").trim());
    for text in [recorded, fingerprint, scanned] {
        connect(&pinned(&text)).await;
    }
    assert_says("id.pub".parse::<Pin>().unwrap_err(), "is not an SSH host key");
    assert!(!sshd.path("known_hosts").exists());
}
