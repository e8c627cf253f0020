//! Images, by download and by upload.

use aws_lc_rs::digest::{SHA256, digest};
use slipway_lab_proxmox::{Effect, Fault};

use crate::hcl::{download, on_local};
use crate::judges::compress;
use crate::site::Site;
use crate::web::Web;
use crate::{block, vm};

fn image() -> Vec<u8> {
    (0..1 << 20).map(|at: u32| if at % 300_000 < 999 { at as u8 } else { 0 }).collect()
}

fn compressed(suffix: &str) -> Vec<u8> {
    compress(&image(), suffix)
}

fn checksum(bytes: &[u8]) -> String {
    format!(
        r#"checksum_algorithm = "sha256"; checksum = "{}""#,
        hex::encode(digest(&SHA256, bytes))
    )
}

#[test]
fn a_compressed_image_becomes_a_boot_disk() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let suffixes = ["xz", "zst", "gz"];
    let hcl = suffixes.map(|suffix| {
        let packed = compressed(suffix);
        let url = web.publish(&format!("{suffix}-amd64.raw.{suffix}"), &packed);
        let from = format!("import_from = proxmox_download_file.{suffix}.id");
        let disk = block("disk", &format!(r#"interface = "virtio0"; size = 10; {from}"#));
        download(suffix, "import", &url, &checksum(&packed)) + &vm(suffix, &disk)
    });
    let project = site.project(&hcl.concat());
    site.inject(Fault::on("POST", "/nodes/*/storage/*/upload", Effect::LostReply));
    project.apply();
    for (suffix, id) in suffixes.into_iter().zip(100..) {
        assert!(site.bytes_of(&format!("local:import/{suffix}-amd64.raw")) == image(), "{suffix}");
        site.assert_config(id, "virtio0: size=10G\nboot: order=virtio0");
    }
    site.clean_up(&project);
}

#[test]
fn the_node_downloads_what_it_can_undo_and_we_the_rest() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let gz = web.publish("a.img.gz", &compressed("gz"));
    let xz = web.publish("b.raw.xz", &compressed("xz"));
    let as_with_bpg = r#"file_name = "b.img"; decompression_algorithm = "zst""#;
    let project =
        site.project(&(download("a", "iso", &gz, "") + &download("b", "iso", &xz, as_with_bpg)));
    site.inject(Fault::on("POST", "/nodes/*/storage/*/download-url", Effect::LostReply));
    project.apply();
    assert!(
        ["a", "b"].iter().all(|name| site.bytes_of(&format!("local:iso/{name}.img")) == image())
    );
    assert_eq!(site.requests().iter().filter(|it| it.path.ends_with("/upload")).count(), 1);
    site.clean_up(&project);
}

#[test]
fn a_bad_download_says_why_and_leaves_nothing() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let packed = compressed("xz");
    let (whole, cut) = (web.publish("a.raw.xz", &packed), web.publish("b.raw.xz", &packed[..99]));
    let plain = web.publish("c.iso", &image());
    let project = site.project(&vm("a", ""));
    for (hcl, phrase) in [
        (download("a", "import", &whole, &checksum(b"other")), "sha256"),
        (download("a", "iso", &plain, &checksum(b"other")), "checksum mismatch"),
        (download("a", "import", &cut, ""), "xz"),
        (download("a", "import", &whole.replace("a.raw", "gone.raw"), ""), "404"),
        (download("a", "import", &plain, ""), "must end in"),
        (
            download("a", "import", &whole, r#"decompression_algorithm = "lzo""#),
            "only if `content_type` is `iso`",
        ),
    ] {
        project.write(&hcl);
        project.try_apply().fails_with(phrase);
        assert_eq!((project.addresses(), site.new_volumes()), (vec![], vec![]));
    }
}

#[test]
fn a_download_is_imported_kept_when_its_url_dies_and_repeated_when_it_changes() {
    let site = Site::start();
    let web = Web::start(&site.world);
    site.add_file("pve01", "local:iso/a.iso", &[1; 512]).unwrap();
    let url = web.publish("a.iso", &[2; 1024]);
    let project = site.project(&download("a", "iso", &url, "overwrite_unmanaged = false"));
    project.try_apply().fails_with("A file of that name exists");
    project.run(&["import", "proxmox_download_file.a", "pve01/local:iso/a.iso"]).ok();
    project.assert_settled();
    project.run(&["state", "rm", "proxmox_download_file.a"]).ok();
    project.edit("= false", "= true");
    project.apply();
    assert_eq!(site.bytes_of("local:iso/a.iso"), [2; 1024]);

    web.withdraw("a.iso");
    project.assert_settled();
    web.publish("a.iso", &[3; 2048]);
    project.apply().says("plan downloads");
    assert_eq!(site.bytes_of("local:iso/a.iso"), [3; 2048]);
    site.by_hand("DELETE", "/nodes/pve01/storage/local/content/local:iso%2Fa.iso", &[]);
    assert_eq!(project.plan().changes(), ["proxmox_download_file.a: create"]);
}

#[test]
fn files_are_uploaded_from_disk_from_a_url_and_from_text() {
    let site = Site::start();
    let web = Web::start(&site.world);
    let url = web.publish("web.raw.zst", &compressed("zst"));
    let file = |name, source, arguments: &str| on_local("file", name, &block(source, arguments));
    let hcl = file("disk", "source_file", r#"path = "${path.module}/my disk.iso""#)
        + &file("web", "source_file", &format!("path = \"{url}\""))
        + &file("text", "source_raw", r#"data = "abc"; file_name = "text.img"; resize = 5"#);
    let project = site.project(&hcl);
    project.put("my disk.iso", "one");
    project.apply();
    assert_eq!(site.bytes_of("local:iso/my_disk.iso"), b"one");
    assert_eq!(site.bytes_of("local:iso/text.img"), b"abc  ");
    assert!(site.bytes_of("local:import/web.raw") == image());

    project.put("my disk.iso", "longer");
    project.apply().says("1 added, 0 changed, 1 destroyed");
    assert_eq!(site.bytes_of("local:iso/my_disk.iso"), b"longer");
    site.clean_up(&project);

    project.write(&file("user", "source_raw", r#"data = "{}"; file_name = "user.yaml""#));
    project.run(&["plan"]).fails_with("needs SSH").says("`initialization.user_data`");
}

#[test]
fn a_failed_download_shows_neither_the_login_nor_the_query_of_its_url() {
    let site = Site::start();
    let url = Web::start(&site.world).publish("a.iso", b"").replace("a.iso", "gone.iso");
    let url = url.replace("//", "//me:first MARKER@") + "?signature=second MARKER";
    let settings = block(r#"provider "proxmox""#, "pm_log_enable = true; pm_log_file = \"LOG\"");
    let project = site.project(&(settings + &download("a", "iso", &url, "")));
    project.edit("LOG", project.path("requests.log").to_str().unwrap());
    project.try_apply().fails_with("/gone.iso?(hidden)").never_says("MARKER");

    let words = format!("cannot get '{}'", url.replace(' ', "%20"));
    for effect in [
        Effect::Status(500, words.clone()),
        Effect::Status(403, words.clone()),
        Effect::FailTask(words),
    ] {
        site.inject(Fault::on("POST", "/nodes/*/storage/*/download-url", effect));
        project.try_apply().fails_with("cannot get 'http://(hidden)@").never_says("MARKER");
    }
    let log = std::fs::read_to_string(project.path("requests.log")).unwrap();
    assert!(log.contains("cannot get") && !log.contains("MARKER"), "{log}");
}
