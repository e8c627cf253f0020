//! `notes_fault`: writes `NAME.fault`, and then goes wrong in the way that it is told to.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_plugin::{Context, Diagnostic, Model, Resource, Result, async_trait};

use crate::Notes;

const MARK: &str = "mark";
const PLANNED: &str = "planned";

/// A resource that goes wrong.
#[derive(Model)]
pub struct Fault {
    /// Its file.
    #[tf(computed)]
    id: Option<String>,
    /// Names the file.
    #[tf(replace)]
    name: String,
    /// What happens in create and update.
    #[tf(one_of = &["nothing", "refusal", "failure", "rollback", "panic", "stray", "wait", "blab"])]
    kind: String,
    /// What a stray result gets wrong.
    sizes: Option<Vec<u32>>,
    /// What is blabbed, beside the provider's token.
    #[tf(write_only)]
    secret: Option<SecretString>,
    /// How far it got.
    #[tf(computed, volatile)]
    stage: Option<String>,
}

impl Fault {
    fn file(&self) -> String {
        format!("{}.fault", self.name)
    }

    async fn happen(mut self, notes: &Notes, cx: &Context) -> Result<Self> {
        if self.kind == "refusal" {
            return Err(Diagnostic::error("Refused", "Nothing was made."));
        }
        (self.id, self.stage) = (Some(self.file()), Some("begun".into()));
        cx.remember(MARK, &self.name);
        cx.checkpoint(&self);
        notes.folder.write(&self.file(), "")?;

        let secrets = [&notes.token, &self.secret].into_iter().flatten();
        let secrets = secrets.map(|s| s.expose_secret()).collect::<Vec<_>>().join(" and ");
        match self.kind.as_str() {
            "failure" => return Err(Diagnostic::error("Failed half-way", "The file exists.")),
            "rollback" => {
                notes.folder.remove(&self.file())?;
                cx.discard_checkpoint();
                return Err(Diagnostic::error("Rolled back", "The file is gone."));
            }
            "blab" => return Err(Diagnostic::error("Denied", format!("Wrong: {secrets}."))),
            "panic" => panic!("the ink ran out [{secrets}]"),
            "stray" => self.sizes.iter_mut().flatten().for_each(|size| *size += 1),
            "wait" => {
                let mut wait = cx.deadline(Duration::from_secs(120)).waiting_for("the ink to dry");
                loop {
                    wait.pause("wet").await?;
                }
            }
            _ => {}
        }
        Ok(Self { stage: Some("done".into()), ..self })
    }
}

#[async_trait]
impl Resource for Fault {
    type Provider = Notes;

    async fn plan_destroy(&self, notes: &Notes, cx: &Context) -> Result<()> {
        if notes.folder.read("protected")?.is_some() {
            return Err(Diagnostic::error("Protected", "The folder is protected."));
        }
        cx.remember(PLANNED, &true);
        Ok(())
    }

    async fn create(self, notes: &Notes, cx: &Context) -> Result<Self> {
        self.happen(notes, cx).await
    }

    async fn read(self, notes: &Notes, _: &Context) -> Result<Option<Self>> {
        if notes.folder.read("stall")?.is_some() {
            notes.folder.write("stalled", "")?;
            std::future::pending::<()>().await;
        }
        Ok(notes.folder.read(&self.file())?.map(|_| self))
    }

    async fn update(self, _: Self, notes: &Notes, cx: &Context) -> Result<Self> {
        self.happen(notes, cx).await
    }

    async fn delete(self, notes: &Notes, cx: &Context) -> Result<()> {
        if cx.recall::<String>(MARK).is_none() {
            cx.report(Diagnostic::warning("No private state", "Delete got no mark."));
        }
        if cx.recall(PLANNED) == Some(true) {
            cx.report(Diagnostic::warning("Foreseen", "The plan saw this destroy."));
        }
        notes.folder.remove(&self.file())
    }
}
