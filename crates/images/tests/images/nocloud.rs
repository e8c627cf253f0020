use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use slipway_images::nocloud_iso;

use crate::{filter, judge, noise};

fn extract(image: &[u8], options: &str) -> BTreeMap<String, Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    filter(judge("bsdtar").current_dir(&folder).args(["-xf", "-", "--options", options]), image);
    let entries = folder.path().read_dir().unwrap().map(Result::unwrap);
    entries
        .map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap()))
        .collect()
}

#[test]
fn libarchive_finds_the_exact_names_in_rock_ridge_and_in_joliet() {
    for length in [0, 1, 2047, 2048, 2049, 300_000] {
        let user_data = noise(length);
        let files: [(&str, &[u8]); 4] = [
            ("user-data", &user_data),
            ("meta-data", b""),
            ("network-config", b"version: 2\n"),
            ("vendor-data", b""),
        ];
        let image = nocloud_iso(&files).unwrap();
        let wanted = BTreeMap::from(files.map(|(name, data)| (name.to_owned(), data.to_vec())));
        assert!(extract(&image, "iso9660:!joliet") == wanted, "Rock Ridge, {length} bytes");
        assert!(extract(&image, "iso9660:!rockridge") == wanted, "Joliet, {length} bytes");
    }
}

#[test]
fn blkid_finds_the_label() {
    let blkid = ["/usr/sbin/blkid", "/sbin/blkid"].into_iter().find(|it| Path::new(it).exists());
    let blkid = blkid.expect("util-linux is installed");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, nocloud_iso(&[("user-data", b""), ("meta-data", b"")]).unwrap()).unwrap();
    let found = filter(Command::new(blkid).args(["-p", "-o", "export"]).arg(file.path()), b"");
    let found = String::from_utf8(found).unwrap();
    assert!(found.contains("\nLABEL=cidata\n") && found.contains("\nTYPE=iso9660\n"), "{found}");
}

#[test]
fn the_same_files_in_any_order_give_the_same_image() {
    let (user, meta) = (("user-data", &b"a"[..]), ("meta-data", &b"b"[..]));
    assert!(nocloud_iso(&[user, meta]).unwrap() == nocloud_iso(&[meta, user]).unwrap());
}

#[test]
fn a_name_that_would_not_survive_is_refused() {
    for name in ["", ".", "..", "a/b", "a;1", &"n".repeat(65), "user-data"] {
        let error = nocloud_iso(&[("user-data", b""), (name, b"")]).map(drop).expect_err(name);
        assert!(error.to_string().starts_with(&format!("cannot put {name:?}")), "{error}");
    }
}
