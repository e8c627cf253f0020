use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum K3sRole {
    Server,
    Agent,
}

impl fmt::Display for K3sRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Server => "server",
            Self::Agent => "agent",
        })
    }
}

impl From<K3sRole> for slipway_membership::NodeRole {
    fn from(role: K3sRole) -> Self {
        match role {
            K3sRole::Server => Self::ControlPlane,
            K3sRole::Agent => Self::Worker,
        }
    }
}
