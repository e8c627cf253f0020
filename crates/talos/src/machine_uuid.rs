//! Telling a machine by its SMBIOS UUID, which one in maintenance mode reports too.

use slipway_api::{Error, Result};
use uuid::Uuid;

use crate::TalosConnection;

/// Part of the error for a machine with another UUID, by which a caller can add its own advice.
pub const CONFIG_WITHHELD: &str = "so it was sent no config";

impl TalosConnection {
    /// Fails if the machine has a UUID, and that is none of `expected`. With none expected, it passes.
    pub(crate) async fn check_uuid(&self, expected: &[String]) -> Result<()> {
        let Some(first) = expected.first() else { return Ok(()) };
        match self.machine_uuid().await? {
            Some(found) if !expected.iter().any(|it| is_same(it, &found)) => {
                Err(Error::refused(format!(
                    "The machine at this address has the SMBIOS UUID {found} instead of \
                     {first}, {CONFIG_WITHHELD}. Check whether another machine has taken the \
                     address."
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a `machine_id` has the form in which hypervisors give a UUID.
pub(crate) fn is_uuid(text: &str) -> bool {
    text.contains('-') && Uuid::try_parse(text).is_ok()
}

/// Before SMBIOS 2.6, the order of the bytes of the first three fields was left open.
fn is_same(expected: &str, found: &str) -> bool {
    let both = Uuid::try_parse(expected).ok().zip(Uuid::try_parse(found).ok());
    both.is_some_and(|(a, b)| a == b || *a.as_bytes() == b.to_bytes_le())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "00112233-4455-6677-8899-aabbccddeeff";

    #[test]
    fn a_uuid_matches_in_either_case_and_either_byte_order() {
        assert!(is_same(&UUID.to_uppercase(), UUID));
        assert!(is_same("33221100-5544-7766-8899-aabbccddeeff", UUID));
        assert!(!is_same("00112233-4455-6677-8899-aabbccddeef0", UUID));
    }

    #[test]
    fn a_digest_or_a_name_is_no_uuid() {
        assert!(is_uuid(UUID));
        for text in [&UUID.replace('-', ""), &format!("vm-{UUID}"), "i-0123456789abcdef0", ""] {
            assert!(!is_uuid(text), "{text}");
        }
    }
}
