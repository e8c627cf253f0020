use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Server,
    Agent,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Server => "server",
            Self::Agent => "agent",
        })
    }
}

impl From<Role> for slipway_membership::NodeRole {
    fn from(role: Role) -> Self {
        match role {
            Role::Server => Self::ControlPlane,
            Role::Agent => Self::Worker,
        }
    }
}
