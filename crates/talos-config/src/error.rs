use std::fmt;
use std::net::{IpAddr, SocketAddr};

/// Messages cut longer keys short.
const LONGEST_KEY: usize = 120;

pub type Result<T> = std::result::Result<T, ConfigError>;

/// What is wrong with an input, and where. It never holds a value that may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    /// Counted from 1 in the text that was parsed.
    pub line: Option<usize>,
    /// Such as `machine.files[0].op` or `LinkConfig/eth0.mtu`; empty for the input as a whole.
    pub path: String,
    pub message: String,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, path: String::new(), message: message.into() }
    }

    pub(crate) fn on_line(self, line: impl Into<Option<usize>>) -> Self {
        Self { line: line.into(), ..self }
    }

    pub(crate) fn at(self, path: impl fmt::Display) -> Self {
        Self { path: path.to_string(), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// Something that a patch did, or left undone, which its author may not expect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning(pub(crate) ConfigError);

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in a config, kept on the stack and spelled out only when something is reported.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    /// The label of a document, which is empty for the main one.
    Root(&'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| {
            (1..=LONGEST_KEY).contains(&key.len())
                && key.chars().all(|c| c.is_alphanumeric() || "-_$<".contains(c))
        };
        match self {
            Path::Root(label) => f.write_str(label),
            Path::Key(Path::Root(""), key) if is_word(key) => f.write_str(key),
            Path::Key(parent, key) if is_word(key) => write!(f, "{parent}.{key}"),
            Path::Key(parent, key) => write!(f, "{parent}[{:?}]", shown(key)),
            Path::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// A name that the user chose, as it may be printed. A slip such as `token:abc`, `KEY=abc:` or
/// `user:abc@host` puts a value in it.
pub(crate) fn shown(key: &str) -> String {
    if key.parse::<IpAddr>().is_ok() || key.parse::<SocketAddr>().is_ok() {
        return key.to_owned();
    }
    if key.contains('@') {
        return "...".into();
    }
    let is_port =
        |rest: &str| (1..=5).contains(&rest.len()) && rest.bytes().all(|b| b.is_ascii_digit());
    let end = key.char_indices().enumerate().find_map(|(count, (at, c))| {
        let cuts = c.is_whitespace() || c == '=' || (c == ':' && !is_port(&key[at + 1..]));
        (cuts || count == LONGEST_KEY).then_some(at)
    });
    end.map_or_else(|| key.to_owned(), |end| format!("{}...", &key[..end]))
}

/// Whether `word` is one of `known` but for a slip or two, and so holds nothing else.
pub(crate) fn is_typo<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> bool {
    let letters = |text: &str| text.replace(['-', '_'], "").to_lowercase();
    let is_word = word.len() <= LONGEST_KEY
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_$<".contains(c));
    is_word
        && known.into_iter().any(|name| {
            strsim::osa_distance(&letters(word), &letters(name)) <= (name.len() / 3).min(2)
        })
}

/// `; did you mean ...?` when one of `known` is close to `word`, and otherwise nothing.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    if word.len() > 100 {
        return String::new();
    }
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|name| (likeness(&word, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.84)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean `{name}`?"))
        .unwrap_or_default()
}

/// Jaro-Winkler alone is too hard on one slip in a short word.
fn likeness(a: &str, b: &str) -> f64 {
    let one_slip = a.len() > 2 && strsim::osa_distance(a, b) == 1;
    strsim::jaro_winkler(a, b).max(if one_slip { 0.9 } else { 0.0 })
}
