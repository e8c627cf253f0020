use slipway_images::{Checksum, Compression, Source};

#[test]
fn a_url_is_shown_without_its_secrets() {
    let source: Source =
        "https://me:hunter2@images.test:8443/a/disk%20one.xz?sig=hunter2#hunter2".parse().unwrap();
    assert_eq!(source.to_string(), "https://images.test:8443/a/disk%20one.xz");
    assert_eq!(format!("{source:?}"), "Source(https://images.test:8443/a/disk%20one.xz)");
    assert_eq!(source.file_name().as_deref(), Some("disk one.xz"));
}

#[test]
fn what_is_not_a_url_is_a_path() {
    for path in ["disk.img", "./a b/c?d#e", r"C:\images\disk.img"] {
        assert_eq!(path.parse::<Source>().unwrap(), Source::Path(path.into()));
    }
}

#[test]
fn a_bad_source_is_refused_without_being_quoted() {
    for (text, cause) in [
        ("", "got nothing"),
        ("ftp://me:hunter2@images.test/a", "must start with http:// or https://"),
        ("https://me:hunter2@images.test:port/a", "invalid port"),
    ] {
        let error = text.parse::<Source>().unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn compression_is_read_from_the_last_suffix() {
    assert_eq!(Compression::from_name("talos.raw.xz"), Some((Compression::Xz, "talos.raw")));
    assert_eq!(Compression::from_name("A.IMG.GZ"), Some((Compression::Gz, "A.IMG")));
    for name in ["disk.qcow2", "xz", ".xz", "a.gz.img"] {
        assert_eq!(Compression::from_name(name), None);
    }
    assert_eq!(
        "lzo".parse::<Compression>().unwrap_err().to_string(),
        r#"unknown compression "lzo"; use one of gz, zst, xz, bz2"#
    );
}

#[test]
fn a_checksum_must_fit_its_algorithm() {
    let error = |algorithm, hex: &str| Checksum::new(algorithm, hex).unwrap_err().to_string();
    assert!(error("crc32", "00").contains("use one of md5, sha1, sha224, sha256, sha384, sha512"));
    assert!(error("sha256", &"0".repeat(40)).contains("64 hex digits"));
    assert!(error("md5", &"g".repeat(32)).contains("32 hex digits"));
    let pasted = Checksum::new("MD5", &format!("{}\n", "AB".repeat(16))).unwrap();
    assert_eq!(pasted, Checksum::new("md5", &"ab".repeat(16)).unwrap());
}
