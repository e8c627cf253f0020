//! Data for the first boot.

use base64::prelude::{BASE64_STANDARD, Engine};

const LONGEST_ENCODED: usize = 65_535;

/// What Nova is sent. As in the official provider, text that is base64 already is not encoded again.
pub(super) fn encoded(text: &str) -> String {
    let unwrapped = text.replace(['\r', '\n'], "");
    if BASE64_STANDARD.decode(&unwrapped).is_ok() {
        unwrapped
    } else {
        BASE64_STANDARD.encode(text)
    }
}

/// Says why Nova would refuse it.
pub fn check(text: &str) -> Result<(), String> {
    match encoded(text).len() {
        ..=LONGEST_ENCODED => Ok(()),
        length => Err(format!(
            "The user data has {length} characters when encoded in base64. Nova accepts at most \
             65,535, which is 49,149 bytes before encoding. For cloud-init, compress the data \
             with `base64gzip(...)`."
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_novas_whether_or_not_the_text_is_encoded() {
        let (longest, too_long) = ("#".repeat(49_149), "#".repeat(49_150));
        assert!(check(&encoded(&longest)).is_ok() && check(&longest).is_ok());
        assert!(check(&encoded(&too_long)).is_err() && check(&too_long).is_err());
        assert_eq!(encoded("I2Ns\r\nb3Vk\n"), encoded("#cloud"));
    }
}
