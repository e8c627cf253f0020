//! YAML as Go's library writes it, for the texts that schematics hold. Keys with numbers in them,
//! control characters and timestamps may come out differently.

use std::fmt;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

/// Plain text that a reader would take for a null, a switch or a number.
static OTHER_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "|~|null|Null|NULL|true|True|TRUE|false|False|FALSE|y|Y|yes|Yes|YES|n|N|no|No|NO|on|On|ON|off|Off|OFF";
    let numbers = r"0x[\da-fA-F_]+|0o[0-7_]+|0b[01_]+|(\.\d+|\d[\d_]*(\.\d*)?)([eE][-+]?\d+)?|\d[\d_]*(:[0-5]?\d)+";
    Regex::new(&format!("^({words}|[-+]?({numbers}))$")).expect("the pattern is valid")
});
static SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^([ #,\[\]{}&*!|>'"%@`]|---|\.\.\.|[-?]( |$))|:( |$)| #| $"#)
        .expect("the pattern is valid")
});

pub(crate) enum Node {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(mut map) => {
                map.sort_keys();
                Self::Map(map.into_iter().map(|(key, value)| (key, value.into())).collect())
            }
            scalar => Self::Scalar(scalar),
        }
    }
}

impl Node {
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Scalar(value) => *value == "" || *value == 0 || *value == false,
            Self::List(items) => items.is_empty(),
            Self::Map(fields) => fields.is_empty(),
        }
    }

    /// The first line goes on from where the cursor is. The others start at `column`.
    fn write(&self, f: &mut fmt::Formatter<'_>, column: usize) -> fmt::Result {
        let margin = |line: usize| " ".repeat(if line == 0 { 0 } else { column });
        match self {
            Self::List(items) if items.is_empty() => writeln!(f, "[]"),
            Self::Map(fields) if fields.is_empty() => writeln!(f, "{{}}"),
            Self::List(items) => items.iter().enumerate().try_for_each(|(line, item)| {
                write!(f, "{}- ", margin(line))?;
                item.write(f, column + 2)
            }),
            Self::Map(fields) => fields.iter().enumerate().try_for_each(|(line, (key, value))| {
                let deeper = (column + 4) / 4 * 4;
                let is_inline = matches!(value, Self::Scalar(_)) || value.is_zero();
                let gap = if is_inline { " ".into() } else { format!("\n{:deeper$}", "") };
                write!(f, "{}{}:{gap}", margin(line), quoted(key))?;
                value.write(f, deeper)
            }),
            Self::Scalar(Value::String(text)) if is_literal(text) => {
                let chomping = match text.len() - text.trim_end_matches('\n').len() {
                    0 => "-",
                    1 => "",
                    _ => "+",
                };
                writeln!(f, "|{}{chomping}", if text.starts_with(' ') { "4" } else { "" })?;
                text.lines().try_for_each(|line| writeln!(f, "{}{line}", margin(line.len())))
            }
            Self::Scalar(Value::String(text)) => writeln!(f, "{}", quoted(text)),
            Self::Scalar(other) => writeln!(f, "{other}"),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

fn is_literal(text: &str) -> bool {
    text.contains('\n') && !text.contains('\r') && !text.lines().any(|line| line.ends_with(' '))
}

fn quoted(text: &str) -> String {
    if OTHER_TYPE.is_match(text) || text.contains(char::is_control) {
        Value::from(text).to_string()
    } else if SYNTAX.is_match(text) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        text.into()
    }
}
