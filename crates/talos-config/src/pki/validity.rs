//! When a certificate that is handed to the user starts and ends.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{
    Authority,
    x509::{Validity, certificate_validity},
};
use crate::{ConfigError, Result};

const USUAL_LIFETIME: Duration = Duration::from_secs(87_600 * 3600);
/// For an API server whose clock is behind.
const BACKDATE: Duration = Duration::from_secs(60);

impl Authority {
    /// The start and the end of the CA's own certificate.
    pub fn validity(&self) -> Result<Validity> {
        let pem = BASE64_STANDARD.decode(&self.cert);
        let pem = pem.map_err(|cause| ConfigError::new(cause.to_string()))?;
        certificate_validity(&String::from_utf8_lossy(&pem))
    }
}

/// By default it starts now and lasts ten years. `None` if it would end past what a clock holds.
pub fn validity_from(start: Option<SystemTime>, lifetime: Option<Duration>) -> Option<Validity> {
    let lifetime = lifetime.unwrap_or(USUAL_LIFETIME);
    let (start, lifetime) = match start {
        Some(start) => (start, lifetime),
        None => (SystemTime::now() - BACKDATE, lifetime.saturating_add(BACKDATE)),
    };
    Some((start, start.checked_add(lifetime)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_start_that_is_left_open_is_backdated() {
        let (epoch, hour) = (SystemTime::UNIX_EPOCH, Duration::from_secs(3600));
        assert_eq!(validity_from(Some(epoch), Some(hour)), Some((epoch, epoch + hour)));
        assert_eq!(validity_from(Some(epoch), None), Some((epoch, epoch + USUAL_LIFETIME)));
        let (start, end) = validity_from(None, Some(hour)).unwrap();
        assert!(start + BACKDATE <= SystemTime::now());
        assert_eq!(end, start + BACKDATE + hour);
        assert_eq!(validity_from(None, Some(Duration::MAX)), None);
    }
}
