//! `notes_note`: the text is `NAME.txt`, the passphrase `NAME.lock`, and the rest `NAME.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{
    Context, Diagnostic, Model, Number, Partial, Plan, Resource, Result, Set, Stored, Value,
    async_trait,
};

use crate::{LOG, Notes};

const WRITES: &str = "writes";

/// A note.
#[derive(Model)]
pub struct Note {
    /// The file that holds the text.
    #[tf(computed)]
    id: Option<String>,
    /// Names the note's files.
    #[tf(replace, check = plain_name)]
    name: String,
    /// The text.
    #[tf(default = "")]
    body: String,
    /// How the text is marked up.
    #[tf(default = "text", one_of = &["text", "markdown"])]
    format: String,
    /// How urgent it is.
    #[tf(default = 3, range = 1..=5)]
    priority: u32,
    /// A heading.
    #[tf(deprecated = "Use a `section`.")]
    title: Option<String>,
    /// Where it is filed; the first letter of its name unless set.
    #[tf(optional, computed)]
    shelf: Option<String>,
    /// How long to keep it.
    keep_for: Option<Duration>,
    /// Words to find it by.
    #[tf(max_items = 3)]
    tags: Option<Set<String>>,
    /// A number of any size.
    weight: Option<Number>,
    /// Anything at all. Only the state holds it.
    extra: Value,
    /// Locks the note.
    #[tf(write_only, check = one_word)]
    passphrase: Option<SecretString>,
    /// A change sends the passphrase again.
    passphrase_version: Option<u32>,
    /// Helps to remember the passphrase.
    hint: Option<SecretString>,
    /// Who else may unlock it.
    #[tf(write_only)]
    deputy: Option<Deputy>,
    /// How it looks.
    style: Option<Style>,
    /// How it looks on each medium.
    media: Option<BTreeMap<String, Style>>,
    /// Its parts, in order.
    #[tf(block, key = "heading")]
    section: Vec<Section>,
    /// What it refers to.
    #[tf(block)]
    link: Set<Link>,
    /// Who wrote it.
    #[tf(single_block)]
    author: Option<Person>,
    /// Who checks it.
    #[tf(block)]
    reviewer: Option<Person>,
    /// The provider's signer.
    #[tf(computed)]
    signed_by: Option<String>,
    /// How often it was written.
    #[tf(computed, volatile)]
    revision: Option<u32>,
}

#[derive(Model)]
pub struct Style {
    /// Of the text.
    #[tf(default = "black")]
    colour: String,
    /// In points.
    #[tf(range = 6..=72)]
    size: Option<u32>,
    /// Unlocks the font.
    #[tf(write_only)]
    licence: Option<String>,
}

#[derive(Model)]
pub struct Deputy {
    /// Their own passphrase.
    passphrase: SecretString,
    /// What they may do.
    #[tf(default = "read")]
    access: Option<String>,
}

#[derive(Model)]
pub struct Section {
    /// Tells the sections apart.
    heading: String,
    /// What it is written in.
    #[tf(default = "en", replace)]
    language: String,
    /// Leads to the section.
    #[tf(computed)]
    anchor: Option<String>,
    /// Locks this section alone.
    #[tf(write_only)]
    passphrase: Option<SecretString>,
}

#[derive(Model)]
pub struct Link {
    /// The other note.
    target: String,
    /// How the two relate.
    #[tf(default = "see")]
    relation: String,
    /// The other note's file.
    #[tf(computed)]
    file: Option<String>,
}

#[derive(Model)]
pub struct Person {
    /// What they are called.
    name: String,
    /// Their job.
    #[tf(default = "staff")]
    role: String,
}

/// Version 0 of the state.
#[derive(Model)]
struct NoteV0 {
    /// As today.
    name: String,
    /// Now `body`.
    text: String,
}

/// The state of HashiCorp's `local_file`.
#[derive(Model)]
struct LocalFile {
    /// Its path.
    filename: String,
    /// Its text.
    content: String,
}

fn plain_name(name: String) -> Result<(), String> {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
    is_plain.then_some(()).ok_or(format!("{name:?} is not made of letters and digits."))
}

/// Careless on purpose: it quotes the secret, which the layer must hide.
fn one_word(secret: SecretString) -> Result<(), String> {
    let text = secret.expose_secret();
    if text.contains(' ') { Err(format!("{text:?} is not one word.")) } else { Ok(()) }
}

impl Note {
    fn plain(name: &str, body: String) -> Result<Self> {
        Self::from_fields([
            Self::ID.encode(&Some(format!("{name}.txt"))),
            Self::NAME.encode(&name.into()),
            Self::SHELF.encode(&name.get(..1).map(String::from)),
            Self::BODY.encode(&body),
        ])
    }

    fn find(name: &str, notes: &Notes) -> Result<Option<Self>> {
        let Some(body) = notes.folder.read(&format!("{name}.txt"))? else { return Ok(None) };
        Ok(Some(match notes.folder.load(&format!("{name}.json"))? {
            Some(note) => Self { body, ..note },
            None => Self { signed_by: Some(notes.signer.clone()), ..Self::plain(name, body)? },
        }))
    }

    fn write(mut self, notes: &Notes, cx: &Context) -> Result<Self> {
        let name = self.name.clone();
        tracing::info!(target: LOG, "writing {name}\nto the folder");
        tracing::debug!(target: LOG, "{name} has {} bytes", self.body.len());
        if let Some(passphrase) = self.passphrase.take() {
            tracing::error!(target: "some_library", "sending {}", passphrase.expose_secret());
            notes.folder.write(&format!("{name}.lock"), passphrase.expose_secret())?;
        }

        let writes = cx.recall(WRITES).unwrap_or(0) + 1;
        cx.remember(WRITES, &writes);
        self.revision = Some(writes);
        self.id = Some(format!("{name}.txt"));
        self.shelf.get_or_insert_with(|| name[..1].into());
        self.signed_by = Some(notes.signer.clone());
        for section in &mut self.section {
            section.anchor = Some(format!("#{}", section.heading.to_lowercase()));
        }
        for link in &mut self.link.0 {
            link.file = Some(format!("{}.txt", link.target));
        }
        notes.folder.write(&format!("{name}.txt"), &self.body)?;
        notes.folder.save(&format!("{name}.json"), &self)?;
        Ok(self)
    }
}

#[async_trait]
impl Resource for Note {
    type Provider = Notes;
    const SCHEMA_VERSION: i64 = 1;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if config.is_set(Self::REVIEWER) && !config.is_set(Self::AUTHOR) {
            let detail = "A note with a reviewer needs an author.";
            cx.report(Diagnostic::error("No author", detail).at(Self::REVIEWER));
        }
    }

    async fn plan(plan: &mut Plan<Self>, notes: Option<&Notes>, _: &Context) -> Result<()> {
        match notes {
            Some(notes) => plan.set(Self::SIGNED_BY, &Some(notes.signer.clone())),
            None => plan.set_unknown(Self::SIGNED_BY),
        }
        let was_markdown = plan.prior().is_some_and(|prior| prior.format == "markdown");
        if was_markdown && plan.may_change(Self::FORMAT) {
            plan.replace(Self::FORMAT);
        }
        Ok(())
    }

    async fn create(self, notes: &Notes, cx: &Context) -> Result<Self> {
        self.write(notes, cx)
    }

    async fn read(self, notes: &Notes, _: &Context) -> Result<Option<Self>> {
        Ok(Self::find(&self.name, notes)?.map(|found| Self { extra: self.extra, ..found }))
    }

    async fn update(self, _: Self, notes: &Notes, cx: &Context) -> Result<Self> {
        self.write(notes, cx)
    }

    async fn delete(self, notes: &Notes, _: &Context) -> Result<()> {
        let remove = |kind| notes.folder.remove(&format!("{}.{kind}", self.name));
        ["txt", "json", "lock"].into_iter().try_for_each(remove)
    }

    async fn import(id: &str, notes: &Notes, _: &Context) -> Result<Self> {
        plain_name(id.into()).map_err(Diagnostic::invalid)?;
        let missing = || Diagnostic::error("No such note", format!("There is no {id}.txt."));
        Self::find(id, notes)?.ok_or_else(missing)
    }

    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        match stored.version {
            0 => stored.decode().and_then(|old: NoteV0| Self::plain(&old.name, old.text)),
            _ => stored.decode(),
        }
    }

    fn move_from(stored: &Stored<'_>) -> Option<Result<Self>> {
        let adopt = |file: LocalFile| {
            let name = Path::new(&file.filename).file_stem().unwrap_or_default();
            Self::plain(&name.to_string_lossy(), file.content)
        };
        (stored.type_name == "local_file").then(|| stored.decode().and_then(adopt))
    }
}
