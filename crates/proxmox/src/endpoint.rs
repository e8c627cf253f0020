use std::fmt;
use std::str::FromStr;

use url::Url;

/// The address of a Proxmox server, with or without `/api2/json` and a final slash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProxmoxEndpoint(Url);

impl ProxmoxEndpoint {
    /// Each segment is escaped, so a name cannot reach another route.
    pub(crate) fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        url.path_segments_mut()
            .expect("an https URL has a path")
            .pop_if_empty()
            .extend(["api2", "json"])
            .extend(segments);
        url
    }
}

impl FromStr for ProxmoxEndpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fault = |why: &dyn fmt::Display| {
            format!("The endpoint must look like https://HOST:8006/, and this one {why}.")
        };
        let mut url = Url::parse(text).map_err(|why| fault(&format!("is not a URL ({why})")))?;
        if url.scheme() != "https" {
            return Err(fault(&"does not start with https://"));
        }
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(fault(&"contains credentials or a query string"));
        }
        let path = url.path().trim_end_matches('/');
        let prefix = path.strip_suffix("/api2/json").unwrap_or(path).to_owned();
        url.set_path(&prefix);
        // An address copied from the web interface ends in the open view.
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl fmt::Display for ProxmoxEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_leads_to_the_same_api() {
        for suffix in ["", "/", "/api2/json", "/api2/json/", "/#v1:0:18", "/\n"] {
            let endpoint: ProxmoxEndpoint =
                format!("https://localhost:8006{suffix}").parse().unwrap();
            assert_eq!(
                endpoint.join(&["version"]).as_str(),
                "https://localhost:8006/api2/json/version"
            );
        }
    }

    #[test]
    fn a_name_stays_one_segment_behind_a_proxys_prefix() {
        let endpoint: ProxmoxEndpoint = "https://localhost/pve/".parse().unwrap();
        assert_eq!(
            endpoint.join(&["nodes", "a/../b?c"]).path(),
            "/pve/api2/json/nodes/a%2F..%2Fb%3Fc"
        );
    }

    #[test]
    fn credentials_never_travel_in_the_clear() {
        for text in ["http://localhost:8006", "localhost:8006", "https://root:hunter2@localhost"] {
            assert!(!text.parse::<ProxmoxEndpoint>().unwrap_err().contains("hunter2"));
        }
    }
}
