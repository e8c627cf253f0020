use crate::bench::*;

#[tokio::main(flavor = "current_thread")]
pub async fn a_snapshot_without_its_hash_needs_the_check_skipped() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let config = bench.patch("controlplane.yaml", "cluster: {discovery: {enabled: false}}").await;
    let (source, strict, lenient) =
        tokio::join!(bench.cluster(2, &config), bench.node(3, &config), bench.node(4, &config));
    bench.talosctl(&source, "etcd snapshot db").await.unwrap();
    let snapshot = std::fs::File::options().write(true).open(bench.path("db")).unwrap();
    snapshot.set_len(snapshot.metadata().unwrap().len() - 32).unwrap();

    bench.talosctl(&strict, "bootstrap --recover-from db").await.unwrap();
    console_shows(&strict, "snapshot missing hash").await;
    let skip = "bootstrap --recover-from db --recover-skip-hash-check";
    bench.talosctl(&lenient, skip).await.unwrap();
    bench.members_become(&lenient, &["node4"]).await;
}
