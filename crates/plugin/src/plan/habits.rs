//! How a type reads its configuration and its state.

/// What it means when the configuration does not set an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unset {
    /// It has its default, or is null.
    Default,
    /// It has its default in a new object, and after the user removes it. Otherwise it keeps
    /// whatever the real object has, and so does a block that the user never wrote.
    LeaveAlone,
}

/// Which of HashiCorp's SDKs a type behaves like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sdk {
    /// The CLI checks each plan by its strict rules, but for an `unrecorded` or `masked` field
    /// after an import.
    Framework,
    /// For a type that stands in for one written on the older SDK. An empty string may mean an
    /// unset one, and a plan may differ from the configuration.
    Legacy,
}
