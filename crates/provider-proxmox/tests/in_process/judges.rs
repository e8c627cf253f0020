//! Evidence from outside our code. The tests with real CLIs use it too.

use std::path::{Path, PathBuf};
use std::process::Command;

/// One of the pinned programs that judge what we make.
pub fn judge(name: &str) -> PathBuf {
    let tools = std::env::var_os("SLIPWAY_TOOLS").expect("no pinned tools: run `make test`");
    Path::new(&tools).join("judges/bin").join(name)
}

/// By libarchive, at its default level.
pub fn compress(bytes: &[u8], suffix: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("image"), bytes).unwrap();
    let packed = format!("packed.{suffix}");
    let mut bsdtar = Command::new(judge("bsdtar"));
    let filter = format!("--{}", suffix.replace("gz", "gzip").replace("zst", "zstd"));
    bsdtar.args(["-cf", &packed, "--format=raw", &filter, "image"]).current_dir(&folder);
    assert!(bsdtar.status().unwrap().success());
    std::fs::read(folder.path().join(packed)).unwrap()
}

/// Those of the first `pveum role add` in the text, sorted.
pub fn privileges_in(text: &str) -> Vec<&str> {
    let listed = text.split("--privs \"").nth(1).unwrap().split('"').next().unwrap();
    let mut privileges: Vec<_> = listed.split_whitespace().filter(|word| *word != "\\").collect();
    privileges.sort_unstable();
    privileges
}
