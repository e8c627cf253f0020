//! Uploads, downloads and imports.

use std::io::Write;

use serde_json::json;
use slipway_lab_proxmox::BootSource;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::lab::{Lab, Recorder, qcow2};

const LOCAL: &str = "/nodes/pve01/storage/local";

fn stored(lab: &Lab, volid: &str) -> Option<Vec<u8>> {
    let volume = lab.sim.volumes().into_iter().find(|volume| volume.volid == volid)?;
    Some(std::fs::read(volume.path?).unwrap())
}

/// Answers one request on loopback, and returns its URL.
pub async fn serve_once(status: &'static str, body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/image", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
        lines.into_inner().write_all(&[head.as_bytes(), &body].concat()).await.unwrap();
    });
    url
}

#[tokio::test]
async fn an_upload_keeps_its_bytes_and_replaces_silently() {
    let lab = Lab::start().await;
    let sparse = [vec![0; 200_000], b"middle".into(), vec![0; 200_000]].concat();
    for bytes in [b"first".to_vec(), sparse] {
        let upid = lab
            .upload("/nodes/pve02/storage/local", &[("content", "iso")], "seed.iso", &bytes)
            .await
            .data();
        assert!(
            upid.as_str().unwrap().starts_with("UPID:pve01:"),
            "the answering node runs the task"
        );
        assert_eq!(lab.exit_status(&upid).await, "OK");
        assert_eq!(stored(&lab, "local:iso/seed.iso"), Some(bytes));
    }
    assert_eq!(lab.get("/nodes/pve02/storage/local/content/iso/seed.iso").await["format"], "raw");
    assert_eq!(lab.ask("GET", &format!("{LOCAL}/content/iso/seed.iso"), &[]).await.status, 500);
}

#[tokio::test]
async fn an_upload_is_checked() {
    let lab = Lab::start().await;
    for (algorithm, of_abc) in [
        ("md5", "900150983cd24fb0d6963f7d28e17f72"),
        ("sha256", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
    ] {
        let fields = [("content", "iso"), ("checksum-algorithm", algorithm), ("checksum", of_abc)];
        assert_eq!(
            lab.exit_status(&lab.upload(LOCAL, &fields, "a.iso", b"abc").await.data()).await,
            "OK"
        );
        let corrupt = lab.upload(LOCAL, &fields, "b.iso", b"abd").await.data();
        assert!(lab.exit_status(&corrupt).await.starts_with("checksum mismatch"));
    }
    assert_eq!(stored(&lab, "local:iso/b.iso"), None);

    let import = [("content", "import")];
    assert_eq!(lab.upload(LOCAL, &import, "disk.raw.xz", b"x").await.status, 400);
    let mislabelled = lab.upload(LOCAL, &import, "disk.qcow2", b"raw bytes").await.data();
    assert!(lab.exit_status(&mislabelled).await.ends_with("not in qcow2 format"));
    let block = lab.upload("/nodes/pve01/storage/local-lvm", &import, "disk.raw", b"x").await;
    assert_eq!(block.error(), (500, "can't upload to storage type 'lvmthin'"));
}

#[tokio::test]
async fn a_downloaded_image_becomes_a_boot_disk() {
    let (lab, guests) = Recorder::lab().await;
    let url = serve_once("200 OK", qcow2(2 << 30, 512)).await;
    let (path, params) = (
        format!("{LOCAL}/download-url"),
        [("url", &*url), ("content", "import"), ("filename", "os.qcow2")],
    );
    assert_eq!(lab.run("POST", &path, &params).await, "OK");
    assert!(
        lab.run("POST", &path, &params).await.starts_with("refusing to override existing file")
    );

    lab.create(&[("scsi0", "local-lvm:0,import-from=local:import/os.qcow2"), ("start", "1")]).await;
    assert_eq!(lab.vm().config["scsi0"], "local-lvm:vm-100-disk-0,size=2G");
    assert_eq!(guests.last_spec().boot, [BootSource::Image("os.qcow2".into())]);
}

#[tokio::test]
async fn only_an_iso_is_decompressed() {
    let lab = Lab::start().await;
    let mut gz = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gz.write_all(b"plain").unwrap();
    let zst = ruzstd::encoding::compress_to_vec(
        &b"plain"[..],
        ruzstd::encoding::CompressionLevel::Fastest,
    );
    for (compression, content, name, reply, body, status) in [
        ("gz", "iso", "a.img", "200 OK", gz.finish().unwrap(), "OK"),
        ("zst", "iso", "b.img", "200 OK", zst, "OK"),
        ("xz", "iso", "c.img", "200 OK", vec![], "no decompression method found"),
        ("gz", "import", "d.raw", "200 OK", vec![], "decompression not supported for import"),
        ("gz", "iso", "e.img", "404 Not Found", vec![], "download failed: exit code 8"),
    ] {
        let url = serve_once(reply, body).await;
        let params = [
            ("url", &*url),
            ("content", content),
            ("filename", name),
            ("compression", compression),
        ];
        assert_eq!(lab.run("POST", &format!("{LOCAL}/download-url"), &params).await, status);
        let expected = (status == "OK").then(|| b"plain".to_vec());
        assert_eq!(stored(&lab, &format!("local:{content}/{name}")), expected);
    }
}

#[tokio::test]
async fn a_url_is_described_without_being_downloaded() {
    let lab = Lab::start().await;
    let describe = async |status, body: &[u8]| {
        let url = serve_once(status, body.into()).await;
        lab.ask("GET", "/nodes/pve01/query-url-metadata", &[("url", &url)]).await
    };
    assert_eq!(describe("200 OK", b"abc").await.data(), json!({"filename": "image", "size": 3}));
    assert_eq!(describe("200 OK", b"").await.data(), json!({"filename": "image"}));
    assert_eq!(
        describe("404 Not Found", b"").await.error(),
        (500, "invalid server response: '404 Not Found'")
    );
}

#[tokio::test]
async fn only_a_storage_of_files_has_a_path() {
    let lab = Lab::start().await;
    assert_eq!(lab.get("/storage/local").await["path"], "/var/lib/vz");
    assert_eq!(lab.get("/storage/local-lvm").await.get("path"), None);
    assert_eq!(
        lab.ask("GET", "/storage/x1", &[]).await.error(),
        (500, "storage 'x1' does not exist")
    );
}
