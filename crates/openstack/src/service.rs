use slipway_api::{Error, Result};
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Service {
    Keystone,
    Nova,
    Neutron,
    Cinder,
    Glance,
}

impl Service {
    /// Its types in a catalog, the preferred one first.
    pub(crate) fn types(self) -> &'static [&'static str] {
        match self {
            Self::Keystone => &["identity"],
            Self::Nova => &["compute"],
            Self::Neutron => &["network"],
            Self::Cinder => &["volumev3", "block-storage", "block-store", "volume"],
            Self::Glance => &["image"],
        }
    }

    fn version_segment(self) -> &'static str {
        match self {
            Self::Keystone | Self::Cinder => "v3",
            Self::Nova => "v2.1",
            Self::Neutron => "v2.0",
            Self::Glance => "v2",
        }
    }

    /// A microversion as the service writes it.
    pub(crate) fn spell(self, minor: u32) -> String {
        format!("{}.{minor}", if self == Self::Cinder { 3 } else { 2 })
    }

    /// Returns the URL that paths start from, and that of the version's document. An endpoint may
    /// lack the version, name an older one, or go on with a project's ID.
    pub(crate) fn roots(self, endpoint: &str) -> Result<(Url, Url)> {
        let url = Url::parse(endpoint.trim()).ok();
        let Some(url) = url.filter(|url| ["http", "https"].contains(&url.scheme())) else {
            let message = format!("the address of {self:?} must be an http:// or https:// URL");
            return Err(Error::invalid(message));
        };
        let is_version = |segment: &&str| {
            segment.strip_prefix('v').is_some_and(|number| number.parse::<f32>().is_ok())
        };
        let segments: Vec<_> = url.path().split('/').filter(|it| !it.is_empty()).collect();
        let at = segments.iter().rposition(is_version).unwrap_or(segments.len());
        let versioned = [&segments[..at], &[self.version_segment()]].concat();
        let with = |rest: &[&str]| {
            let mut url = url.clone();
            url.set_path(&[&versioned, rest].concat().join("/"));
            url
        };
        Ok((with(segments.get(at + 1..).unwrap_or_default()), with(&[""])))
    }
}

#[cfg(test)]
mod tests {
    use super::Service::*;

    #[test]
    fn an_endpoint_gets_the_version_that_we_speak() {
        for (service, given, base, document) in [
            (Neutron, ":9696", ":9696/v2.0", ":9696/v2.0/"),
            (Neutron, "/net/v2.0/", "/net/v2.0", "/net/v2.0/"),
            (Nova, "/v2/abc", "/v2.1/abc", "/v2.1/"),
            (Cinder, "/volume/v3/abc/", "/volume/v3/abc", "/volume/v3/"),
            (Keystone, "/identity", "/identity/v3", "/identity/v3/"),
        ] {
            let full = |rest| format!("https://cloud.test{rest}");
            let roots = service.roots(&full(given)).unwrap();
            assert_eq!((roots.0.into(), roots.1.into()), (full(base), full(document)));
        }
        assert!(Nova.roots("cloud.test:8774").is_err());
    }
}
