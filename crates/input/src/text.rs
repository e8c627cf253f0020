use std::io;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the text is not UTF-8; save the file in the UTF-8 encoding")]
pub struct NotUtf8;

/// A user's text, without the byte-order mark that some Windows editors put first.
pub fn text(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The [`text`] that these bytes hold. No text that we take has a NUL in it.
pub fn decode(bytes: &[u8]) -> Result<&str, NotUtf8> {
    str::from_utf8(bytes).ok().filter(|it| !it.contains('\0')).map(text).ok_or(NotUtf8)
}

/// The [`text`] of a file. The error does not name the path, which may be a mistyped secret.
pub fn read(path: impl AsRef<Path>) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    let text = decode(&bytes).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_byte_order_mark_is_dropped() {
        assert_eq!(text("\u{feff} a\r\n\u{feff}b"), " a\r\n\u{feff}b");
        assert_eq!(decode("\u{feff}é".as_bytes()), Ok("é"));
    }

    #[test]
    fn other_encodings_are_refused() {
        for bytes in [&b"\xff\xfea\0"[..], b"a\0:\0", b"caf\xe9"] {
            assert_eq!(decode(bytes), Err(NotUtf8));
        }
    }

    #[test]
    fn a_file_is_read_as_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}a\r\n").unwrap();
        assert_eq!(read(&file).unwrap(), "a\r\n");
        std::fs::write(&file, b"\xff\xfea\0").unwrap();
        assert_eq!(read(&file).unwrap_err().to_string(), NotUtf8.to_string());
    }
}
