//! Snapshots in the lab's S3.

use slipway_lab::hosts::{S3_ACCESS_KEY, S3_BUCKET, S3_ENDPOINT, S3_SECRET_KEY};

use crate::by_hand::{DATA, hosts, logs, start};
use crate::support::World;
use crate::support::hosts::Shell;

#[test]
#[ignore = "needs root"]
fn a_snapshot_goes_to_the_bucket_only_with_its_key_and_is_restored_from_there() {
    let world = World::with_hosts();
    let [server] = hosts(&world, ["server"]);
    let config = format!(
        "token: secret\ncluster-init: true\netcd-s3: true\netcd-s3-insecure: true\n\
         etcd-s3-endpoint: {S3_ENDPOINT}\netcd-s3-bucket: {S3_BUCKET}\netcd-s3-folder: a b\n\
         etcd-s3-access-key: {S3_ACCESS_KEY}\netcd-s3-secret-key: {S3_SECRET_KEY}"
    );
    start(&server, &config);
    server.until("kubectl create secret generic kept");
    let snapshot = |arguments: &str| server.sh(&format!("k3s etcd-snapshot {arguments}"));
    snapshot("save --name unsent --etcd-s3-secret-key wrong").ok();
    logs(&server, "failed to test for existence of bucket");
    snapshot("ls --s3-bucket other").fails().says("bucket other does not exist");
    snapshot("save --name old").ok();
    snapshot("save").ok();
    server.sh("k3s etcd-snapshot delete $(k3s etcd-snapshot ls | grep -om1 '^old[^ ]*')").ok();
    let listed = snapshot("ls | grep s3://").ok().says("s3://lab/a b/on-demand-n11").stdout;
    assert_eq!(listed.lines().count(), 1, "{listed}");
    let name = listed.split(' ').next().unwrap();

    // curl signs with code of its own.
    let fetch = |secret: &str| {
        server.sh(&format!(
            "curl -sS --aws-sigv4 aws:amz:us-east-1:s3 --user {S3_ACCESS_KEY}:{secret} \
               -H \"x-amz-content-sha256: $(sha256sum </dev/null | head -c 64)\" \
               http://{S3_ENDPOINT}/{S3_BUCKET}/a%20b/{name} -o /srv/fetched
             cmp /srv/fetched {DATA}/server/db/snapshots/{name} || {{ cat /srv/fetched; false; }}"
        ))
    };
    fetch("wrong").fails().says("SignatureDoesNotMatch");
    fetch(S3_SECRET_KEY).ok();

    server
        .sh(&format!("kubectl delete secret kept; systemctl stop k3s; rm -r {DATA}/server/db"))
        .ok();
    let restore = |path| {
        server.sh(&format!("k3s server --cluster-reset --cluster-reset-restore-path={path}"))
    };
    restore("/srv/fetched").fails().says("failed to download snapshot from S3");
    server.sh(&crate::runbooks::restore_command("/srv/fetched")).ok();
    server.sh(&format!("rm -r {DATA}/server/db")).ok();
    restore(name).ok();
    start(&server, &config);
    server.until("kubectl get secret kept");
}
