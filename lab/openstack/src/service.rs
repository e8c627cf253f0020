use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Keystone,
    Glance,
    Placement,
    Nova,
    Neutron,
    Cinder,
}

impl Service {
    pub(crate) const ALL: [Self; 6] =
        [Self::Keystone, Self::Glance, Self::Placement, Self::Nova, Self::Neutron, Self::Cinder];

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Where the other services find it, inside the cloud's namespace.
    pub(crate) fn origin(self) -> &'static str {
        match self {
            Self::Keystone => "http://127.0.0.1:5000",
            Self::Glance => "http://127.0.0.1:9292",
            Self::Placement => "http://127.0.0.1:8778",
            Self::Nova => "http://127.0.0.1:8774",
            Self::Neutron => "http://127.0.0.1:9696",
            Self::Cinder => "http://127.0.0.1:8776",
        }
    }

    pub(crate) fn version_path(self) -> &'static str {
        match self {
            Self::Keystone | Self::Cinder => "/v3",
            Self::Glance => "/v2",
            Self::Placement => "",
            Self::Nova => "/v2.1",
            Self::Neutron => "/v2.0",
        }
    }

    /// A client whose every request goes to this service's socket in `dir`.
    pub(crate) fn client(self, dir: &Path) -> reqwest::Result<reqwest::Client> {
        reqwest::Client::builder()
            .unix_socket(dir.join(format!("{}.sock", self.name())))
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .build()
    }
}
