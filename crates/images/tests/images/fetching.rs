use std::fs;
use std::os::unix::fs::MetadataExt;

use slipway_api::Error;
use slipway_images::{Checksum, Fetch, Fetched, Source, Transport, fetch, probe};

use crate::{compress, deadline, digest, is_empty, noise};

const SUFFIXES: [&str; 4] = ["gz", "zst", "xz", "bz2"];

async fn unpack(suffix: &str, packed: &[u8], temp: &tempfile::TempDir) -> Result<Fetched, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, packed).unwrap();
    let request = Fetch {
        compression: Some(suffix.parse().unwrap()),
        checksum: Some(Checksum::new("sha512", &digest("sha512", packed)).unwrap()),
        temp_dir: Some(temp.path().into()),
        ..Fetch::new(Source::Path(file.path().into()))
    };
    fetch(request, &deadline()).await
}

#[tokio::test]
async fn every_member_lands_in_a_private_sparse_file_that_goes_on_drop() {
    let parts = [noise(5000), vec![0; 1 << 20], noise(70_001), vec![0; 1 << 20]];
    let whole = parts.concat();
    for suffix in SUFFIXES {
        let packed: Vec<u8> = parts.iter().flat_map(|part| compress(suffix, part)).collect();
        let temp = tempfile::tempdir().unwrap();
        let image = unpack(suffix, &packed, &temp).await.unwrap();
        assert!(fs::read(image.path()).unwrap() == whole, "{suffix}");
        assert_eq!((image.size(), image.source_size()), (whole.len() as u64, packed.len() as u64));
        assert_eq!(image.sha256(), digest("sha256", &whole));
        let file = fs::metadata(image.path()).unwrap();
        assert_eq!(file.mode() & 0o777, 0o600);
        assert!(file.blocks() * 512 < file.len() / 4, "{suffix}: {} blocks", file.blocks());
        assert!(image.path().starts_with(&temp));
        drop(image);
        assert!(is_empty(&temp));
    }
}

#[tokio::test]
async fn a_damaged_stream_is_never_taken_for_an_image() {
    for suffix in SUFFIXES {
        let good = compress(suffix, &noise(20_000));
        let mut flipped = good.clone();
        flipped[10_000] ^= 1;
        for (damage, bytes) in [
            ("empty", vec![]),
            ("a web page", b"<html>Please log in to download</html>".to_vec()),
            ("a flipped bit", flipped),
            ("no last byte", good[..good.len() - 1].to_vec()),
            ("half a second member", [&good[..], &good[..10_000]].concat()),
            ("text after the end", [&good[..], b"this is not a member"].concat()),
        ] {
            let temp = tempfile::tempdir().unwrap();
            let outcome = unpack(suffix, &bytes, &temp).await;
            assert!(
                outcome.as_ref().is_err_and(|it| it.message.starts_with("cannot decompress")),
                "{suffix} {damage}: {outcome:?}"
            );
            assert!(is_empty(&temp));
        }
    }
}

#[tokio::test]
async fn a_stream_that_needs_a_huge_window_is_refused() {
    let packed = crate::filter(crate::judge("zstd").arg("--long=28"), b"data");
    let error = unpack("zst", &packed, &tempfile::tempdir().unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("too much memory"), "{error}");
}

#[tokio::test]
async fn a_plain_local_file_is_verified_where_it_is_with_any_algorithm() {
    let content = noise(300_000);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &content).unwrap();
    for algorithm in ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"] {
        let expecting = |hex| Fetch {
            checksum: Some(Checksum::new(algorithm, hex).unwrap()),
            ..Fetch::new(Source::Path(file.path().into()))
        };
        let (right, wrong) = (digest(algorithm, &content), digest(algorithm, b"other"));
        let image = fetch(expecting(&right), &deadline()).await.unwrap();
        assert_eq!((image.path(), image.size()), (file.path(), 300_000));
        let error = fetch(expecting(&wrong), &deadline()).await.unwrap_err().to_string();
        assert!(error.contains(&format!("is {right}, not {wrong}")), "{error}");
    }
    let seen = probe(&Source::Path(file.path().into()), &Transport::default(), &deadline()).await;
    let modified = fs::metadata(&file).unwrap().modified().ok();
    assert_eq!(seen.map(|it| (it.size, it.modified)).unwrap(), (Some(300_000), modified));
}

#[tokio::test]
async fn a_path_that_is_no_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing");
    for (path, cause) in [(&*missing, "No such file"), (folder.path(), "not a regular file")] {
        let error = fetch(Fetch::new(Source::Path(path.into())), &deadline()).await.unwrap_err();
        let wanted = format!("cannot get {}: {cause}", path.display());
        assert!(error.to_string().starts_with(&wanted), "{error}");
    }
}
