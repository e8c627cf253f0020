//! The data source, the ephemeral resource and the functions.

use secrecy::SecretString;
use slipway_plugin::{
    Context, DataSource, Diagnostic, Function, Model, Result, Value, async_trait,
};

use crate::Notes;

/// Finds notes by their text.
#[derive(Model)]
pub struct Search {
    /// What the text must hold.
    containing: String,
    /// The most notes to return.
    #[tf(default = 10, range = 1..=100)]
    limit: u32,
    /// The notes, by name.
    #[tf(computed)]
    found: Option<Vec<Found>>,
}

#[derive(Model)]
pub struct Found {
    /// The note's name.
    name: String,
    /// Of its text, in bytes.
    length: u64,
}

#[async_trait]
impl DataSource for Search {
    type Provider = Notes;

    async fn read(self, notes: &Notes, _: &Context) -> Result<Self> {
        let mut found = Vec::new();
        for file in notes.folder.files()? {
            if let Some(name) = file.strip_suffix(".txt")
                && let Some(body) = notes.folder.read(&file)?
                && body.contains(&self.containing)
            {
                found.push(Found { name: name.into(), length: body.len() as u64 });
            }
        }
        found.sort_by(|a, b| a.name.cmp(&b.name));
        found.truncate(self.limit as usize);
        Ok(Self { found: Some(found), ..self })
    }
}

/// A note's passphrase.
#[derive(Model)]
pub struct Passphrase {
    /// The note's name.
    note: String,
    /// The passphrase.
    #[tf(computed)]
    value: Option<SecretString>,
}

#[async_trait]
impl DataSource for Passphrase {
    type Provider = Notes;

    async fn read(self, notes: &Notes, _: &Context) -> Result<Self> {
        let unlocked = || Diagnostic::error("Not locked", "The note has no passphrase.");
        let value = notes.folder.read(&format!("{}.lock", self.note))?;
        Ok(Self { value: Some(value.ok_or_else(|| unlocked().at(Self::NOTE))?.into()), ..self })
    }
}

/// The first words of a text.
#[derive(Model)]
pub struct Excerpt {
    /// The text.
    text: String,
    /// How many words.
    #[tf(default = 2, range = 1..=9)]
    words: u32,
}

impl Function for Excerpt {
    type Output = Vec<String>;

    fn call(self) -> Result<Vec<String>> {
        if self.text.is_empty() {
            return Err(Diagnostic::invalid("The text is empty.").at(Self::TEXT));
        }
        Ok(self.text.split_whitespace().take(self.words as usize).map(String::from).collect())
    }
}

/// Returns its argument.
#[derive(Model)]
pub struct Echo {
    /// Anything at all.
    value: Value,
}

impl Function for Echo {
    type Output = Value;

    fn call(self) -> Result<Value> {
        Ok(self.value)
    }
}
