//! An etcd snapshot ends with the SHA-256 of all that comes before it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

const CHUNK: usize = 256 << 10;

pub fn check_etcd_snapshot(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let length = file.metadata()?.len().saturating_sub(SHA256_OUTPUT_LEN as u64);
    let (mut body, mut hash, mut chunk) =
        (file.take(length), Context::new(&SHA256), vec![0; CHUNK]);
    while let count @ 1.. = body.read(&mut chunk)? {
        hash.update(&chunk[..count]);
    }
    let mut stated = Vec::new();
    body.into_inner().read_to_end(&mut stated)?;
    let is_whole = length > 0 && hash.finish().as_ref() == stated;
    is_whole.then_some(()).ok_or(io::Error::other(
        "the file is not a complete etcd snapshot: its checksum does not match",
    ))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::digest;

    use super::*;

    #[test]
    fn only_a_file_that_ends_with_its_own_hash_passes() {
        let sealed = |body: &[u8]| [body, digest(&SHA256, body).as_ref()].concat();
        let whole = sealed(&vec![7; CHUNK + 9]);
        let flipped = [&[8], &whole[1..]].concat();
        let file = tempfile::NamedTempFile::new().unwrap();
        let passes = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            check_etcd_snapshot(file.path()).is_ok()
        };
        assert!(passes(&whole));
        for damaged in [&flipped, &whole[..whole.len() - 1], &whole[..9], &[], &sealed(&[])] {
            assert!(!passes(damaged));
        }
    }
}
