//! A last guard for secrets: a server's error or a panic may quote one, and the CLI prints
//! diagnostics and logs as they come.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Path, Schema, Shape, Value};

pub(crate) const HIDDEN: &str = "(sensitive value)";
/// A shorter secret may well be an ordinary word, so it is hidden only between quotes.
const UNMISTAKABLE: usize = 12;

#[derive(Default)]
pub(crate) struct Secrets(BTreeSet<String>);

/// Those that the CLI has sent to this process. The log is global, so this is too.
pub(crate) fn seen() -> MutexGuard<'static, Secrets> {
    static SEEN: Mutex<Secrets> = Mutex::new(Secrets(BTreeSet::new()));
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For text that goes elsewhere than to a diagnostic or the log.
pub fn hide_secrets(text: &str) -> String {
    seen().hide(text)
}

impl Secrets {
    /// A sensitive object also holds names and addresses, which errors need, so only attributes
    /// that are marked themselves count.
    pub fn learn(&mut self, schema: &Schema, object: &Value) {
        schema.walk(object, &Path::default(), &mut |attribute, value, _| {
            let is_secret = attribute.sensitive || attribute.write_only;
            if is_secret && matches!(attribute.shape, Shape::Leaf(_)) {
                self.add(value);
            }
        });
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) if !text.trim().is_empty() => {
                self.0.extend([text.clone(), text.trim().to_owned()]);
            }
            Value::Map(entries) => entries.values().for_each(|entry| self.add(entry)),
            Value::Dynamic(_, inner) => self.add(inner),
            other => other.items().iter().for_each(|item| self.add(item)),
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let mut spellings = Vec::new();
        for secret in self.0.iter().filter(|secret| secret.len() <= text.len()) {
            let escaped = format!("{secret:?}");
            if secret.len() >= UNMISTAKABLE {
                spellings.extend([secret.clone(), escaped[1..escaped.len() - 1].to_owned()]);
            }
            spellings.extend([escaped, format!("\"{secret}\""), format!("'{secret}'")]);
        }
        // One secret may hold another.
        spellings.sort_by_key(|spelling| Reverse(spelling.len()));
        spellings.iter().fold(text.to_owned(), |text, spelling| text.replace(spelling, HIDDEN))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_quoted_and_ordinary_words_stay() {
        let mut secrets = Secrets::default();
        let known = ["root", "", "first line\nsecond line\n", "0123456789ab", "0123456789abcdef"];
        secrets.add(&Value::List(known.map(Value::from).into()));
        for (text, shown) in [
            ("root may not use \"root\" or 'root'", "root may not use * or *"),
            ("got first line\nsecond line.", "got *."),
            ("got \"key: first line\\nsecond line\"", "got \"key: *\""),
            ("0123456789abcdef, 0123456789ab", "*, *"),
            ("\"\" is empty", "\"\" is empty"),
        ] {
            assert_eq!(secrets.hide(text), shown.replace('*', HIDDEN));
        }
    }
}
