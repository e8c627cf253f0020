use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Environment variables as a value, so that providers in one process can each have their own.
/// It is cheap to clone, and empty by default.
#[derive(Clone, Default)]
pub struct Environment {
    variables: Arc<BTreeMap<OsString, OsString>>,
    home: Option<Arc<Path>>,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{name} must be true or false, not {value:?}.")]
pub struct InvalidFlag {
    name: String,
    value: String,
}

impl Environment {
    pub fn of_process() -> Self {
        Self { home: std::env::home_dir().map(Arc::from), ..std::env::vars_os().collect() }
    }

    /// The first of the variables that is set and not empty.
    pub fn text(&self, names: &[impl AsRef<str>]) -> Option<String> {
        names.iter().find_map(|name| Some(self.get(name.as_ref())?.to_str()?.to_owned()))
    }

    /// Like [`text`](Self::text), in the spellings that Go's providers take.
    pub fn flag(&self, names: &[impl AsRef<str>]) -> Result<Option<bool>, InvalidFlag> {
        let parse = |value: String| match value.trim().to_lowercase().as_str() {
            "1" | "t" | "true" => Ok(true),
            "0" | "f" | "false" => Ok(false),
            _ => Err(InvalidFlag { name: names[0].as_ref().to_owned(), value }),
        };
        self.text(names).map(parse).transpose()
    }

    /// A variable that names a file or folder, and so need not be UTF-8.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    /// The user's home folder. An environment that is made from pairs takes it from `HOME`.
    pub fn home(&self) -> Option<PathBuf> {
        self.home.as_deref().map(Path::to_owned).or_else(|| self.path("HOME"))
    }

    /// Every variable whose name and value are UTF-8, empty ones included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(&key(name.into()))?;
        (!value.is_empty()).then_some(value)
    }
}

/// Windows ignores the case of a variable's name.
fn key(name: OsString) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter().map(|(name, value)| (key(name.into()), value.into()));
        Self { variables: Arc::new(pairs.collect()), home: None }
    }
}

/// Shows only the names, because values hold secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_variable_with_a_value_wins() {
        let environment = Environment::from_iter([("A", ""), ("B", "b"), ("C", "c")]);
        assert_eq!(environment.text(&["UNSET", "A", "B", "C"]).as_deref(), Some("b"));
        assert_eq!(environment.text(&["A"]), None);
        assert_eq!(format!("{environment:?}"), r#"{"A", "B", "C"}"#);
    }

    #[test]
    fn a_flag_takes_gos_spellings_and_no_others() {
        let flag = |value: &str| Environment::from_iter([("B", value)]).flag(&["A", "B"]);
        assert_eq!(flag(" TRUE ").unwrap(), Some(true));
        assert_eq!(flag("0").unwrap(), Some(false));
        assert_eq!(flag("").unwrap(), None);
        assert_eq!(flag("yes").unwrap_err().to_string(), "A must be true or false, not \"yes\".");
    }

    #[test]
    fn only_the_process_has_the_users_own_home() {
        assert_eq!(Environment::default().home(), None);
        assert_eq!(Environment::from_iter([("HOME", "/h")]).home(), Some("/h".into()));
        assert_eq!(Environment::of_process().home(), std::env::home_dir());
    }
}
