//! A cloud that does not answer has deleted nothing.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::Offline;

#[test]
fn a_refresh_that_cannot_connect_keeps_the_state() {
    let offline = Offline::with_stored_server("");
    offline
        .project
        .assert_settled()
        .says("did not answer a refresh")
        .says("reach Keystone")
        .says("nothing listens on that port");
}

#[test]
fn a_refresh_whose_reply_never_ends_keeps_the_state() {
    let Offline { project, clock, keystone } = Offline::with_stored_server("");
    clock.spawn(async move {
        let (mut stream, _) = keystone.listen(1).unwrap().accept().await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        while stream.write_all(b" ").await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    project.assert_settled().says("did not answer a refresh").says("ave up after 30s");
}
