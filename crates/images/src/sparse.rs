use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

const BLOCK: usize = 4096;
static ZEROS: [u8; BLOCK] = [0; BLOCK];

/// Appends `bytes`, leaving a hole for each block of zeros, which is most of a raw disk image.
/// A hole at the end counts only once the file's length is set.
pub(crate) fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let is_hole = |block: &[u8]| block == &ZEROS[..block.len()];
    let mut rest = bytes;
    while let Some(hole) = rest.chunks(BLOCK).next().map(is_hole) {
        let alike = rest.chunks(BLOCK).take_while(|block| is_hole(block) == hole);
        let (run, after) = rest.split_at(alike.map(<[u8]>::len).sum());
        if hole {
            file.seek(SeekFrom::Current(run.len() as i64))?;
        } else {
            file.write_all(run)?;
        }
        rest = after;
    }
    Ok(())
}
