use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use slipway_wait::{CancellationToken, Deadline};
use tokio::io::{AsyncReadExt, empty};

use crate::sshd::Sshd;
use crate::{BrokenReader, assert_says, connect, deadline, long_text, until};

#[tokio::test]
async fn a_file_arrives_whole_with_its_mode() {
    let sshd = Sshd::start("MaxSessions 2").await;
    let session = connect(&sshd.target()).await;
    let (name, text) = ("it's $a file", long_text());
    let path = sshd.path(name);
    let write = async move {
        for (content, mode, wanted) in [
            (text.as_str(), None, 0o640),
            ("shorter", Some(0o666), 0o666),
            ("secret", Some(0o600), 0o600),
            ("", None, 0o600),
        ] {
            let remote = path.to_str().unwrap();
            session.sftp_write(remote, content.as_bytes(), mode, &deadline()).await.unwrap();
            assert!(std::fs::read_to_string(&path).unwrap() == content);
            assert_eq!(path.metadata().unwrap().mode() & 0o7777, wanted);
        }
    };
    tokio::spawn(write).await.unwrap();
}

#[tokio::test]
async fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
    let sshd = Sshd::start("").await;
    let session = connect(&sshd.target()).await;
    sshd.shell("mkdir -p store/folder; echo old >store/file");

    let broken =
        session.sftp_write("store/file", b"new".chain(BrokenReader), None, &deadline()).await;
    assert_says(broken.unwrap_err(), "cannot read its content: bad sector");
    for (path, wanted) in [
        ("store/missing/file", "No such file"),
        ("store/folder", "cannot move it into place"),
        ("store/", "not the path of a file"),
    ] {
        let error = session.sftp_write(path, empty(), None, &deadline()).await.unwrap_err();
        assert_says(&error, path);
        assert_says(&error, wanted);
    }

    let cancel = CancellationToken::new();
    let interruptible = Deadline::new(Duration::MAX, cancel.clone());
    let (stalled, _open) = tokio::io::duplex(1);
    let write = session.sftp_write("store/file", b"new".chain(stalled), None, &interruptible);
    let (outcome, ()) = tokio::join!(write, async {
        until("the draft", || sshd.shell("ls -A store").contains(".slipway-")).await;
        cancel.cancel();
    });
    assert_says(outcome.unwrap_err(), "interrupted while waiting for store/file to be written");
    assert_eq!(sshd.shell("ls -A store; cat store/file"), "file\nfolder\nold\n");
}

#[tokio::test]
async fn a_server_without_working_sftp_says_so() {
    for (change, wanted) in [
        ("/^Subsystem/d", "enable `Subsystem sftp`"),
        ("s/internal-sftp.*/false/", "SFTP did not start"),
        ("s/internal-sftp.*/echo Welcome \\&\\& cat/", "the login shell prints nothing"),
    ] {
        let sshd = Sshd::start("").await;
        sshd.shell(&format!("sed -i '{change}' config"));
        let session = connect(&sshd.target()).await;
        assert_says(session.sftp_write("a", empty(), None, &deadline()).await.unwrap_err(), wanted);
    }
}
