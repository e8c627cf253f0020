mod arguments;
mod fetching;
mod http;
mod nocloud;
mod server;

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};
use slipway_wait::{CancellationToken, Deadline};

fn deadline() -> Deadline {
    Deadline::new(Duration::from_secs(120), CancellationToken::new())
}

fn judge(name: &str) -> Command {
    let tools = std::env::var_os("SLIPWAY_TOOLS").expect("no pinned tools: run `make test`");
    let path = PathBuf::from(tools).join("judges/bin").join(name);
    assert!(path.exists(), "{name} is missing: run `make test`");
    Command::new(path)
}

/// What `command` prints when it is given `input`.
fn filter(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    let output = command.stdin(file).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// The digest according to coreutils.
fn digest(algorithm: &str, bytes: &[u8]) -> String {
    let line = filter(&mut Command::new(format!("{algorithm}sum")), bytes);
    String::from_utf8(line).unwrap().split(' ').next().unwrap().into()
}

/// One member or frame from libarchive's compressors.
fn compress(suffix: &str, bytes: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("plain"), bytes).unwrap();
    let flag = match suffix {
        "gz" => "--gzip",
        "zst" => "--zstd",
        "bz2" => "--bzip2",
        _ => "--xz",
    };
    let arguments = ["-cf", "packed", "--format=raw", flag, "plain"];
    filter(judge("bsdtar").current_dir(&folder).args(arguments), b"");
    std::fs::read(folder.path().join("packed")).unwrap()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(length as u64).fill_bytes(&mut bytes);
    bytes
}

fn is_empty(folder: &tempfile::TempDir) -> bool {
    folder.path().read_dir().unwrap().next().is_none()
}
