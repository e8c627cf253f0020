//! `notes_board`: shared with other people, so what the configuration omits is left alone.

use slipway_plugin::{
    Context, Diagnostic, Model, Partial, Plan, Resource, Result, Unset, async_trait,
};

use crate::Notes;

/// A board of pinned notes.
#[derive(Model)]
pub struct Board {
    /// Names the board's file.
    #[tf(replace)]
    name: String,
    /// The board that it starts as a copy of.
    #[tf(unrecorded, replace)]
    copy_of: Option<String>,
    /// Of its cloth.
    #[tf(default = "green")]
    colour: Option<String>,
    /// What hangs on it.
    #[tf(block, key = "note")]
    pin: Vec<Pin>,
    /// The provider's signer.
    #[tf(computed)]
    signed_by: Option<String>,
}

#[derive(Model)]
pub struct Pin {
    /// The note's name.
    note: String,
}

fn file(name: &str) -> String {
    format!("{name}.board")
}

fn existing(name: &str, notes: &Notes) -> Result<Board> {
    let missing = || Diagnostic::error("No such board", format!("There is no {}.", file(name)));
    notes.folder.load(&file(name))?.ok_or_else(missing)
}

impl Board {
    fn write(mut self, notes: &Notes) -> Result<Self> {
        let copy_of = self.copy_of.take();
        self.signed_by = Some(notes.signer.clone());
        notes.folder.save(&file(&self.name), &self)?;
        Ok(Self { copy_of, ..self })
    }
}

#[async_trait]
impl Resource for Board {
    type Provider = Notes;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;
    const UNSET: Unset = Unset::LeaveAlone;

    fn inherits(config: &Partial<'_, Self>) -> bool {
        config.is_set(Self::COPY_OF)
    }

    async fn plan(plan: &mut Plan<Self>, notes: Option<&Notes>, cx: &Context) -> Result<()> {
        if let Some(notes) = notes {
            plan.set(Self::SIGNED_BY, &Some(notes.signer.clone()));
        }
        if plan.is_update() {
            cx.report(Diagnostic::warning("The board will be taken down briefly", "To change it."));
        }
        Ok(())
    }

    async fn create(mut self, notes: &Notes, _: &Context) -> Result<Self> {
        if let Some(original) = &self.copy_of {
            self.colour = self.colour.or(existing(original, notes)?.colour);
        }
        self.write(notes)
    }

    async fn read(self, notes: &Notes, _: &Context) -> Result<Option<Self>> {
        let found = notes.folder.load(&file(&self.name))?;
        Ok(found.map(|found| Self { copy_of: self.copy_of, ..found }))
    }

    async fn update(self, _: Self, notes: &Notes, _: &Context) -> Result<Self> {
        self.write(notes)
    }

    async fn delete(self, notes: &Notes, _: &Context) -> Result<()> {
        notes.folder.remove(&file(&self.name))
    }

    async fn import(id: &str, notes: &Notes, _: &Context) -> Result<Self> {
        existing(id, notes)
    }
}
