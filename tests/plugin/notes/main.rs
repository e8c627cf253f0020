//! A small provider that uses every feature of the plugin layer. Its notes are files in a folder.

mod board;
mod fault;
mod folder;
mod lookups;
mod note;

use std::io;

use folder::Folder;
use secrecy::SecretString;
use slipway_plugin::{Context, Diagnostic, Mode, Model, Provider, Registry, Result, async_trait};

/// The layer lets only targets that begin with `slipway` into the log.
const LOG: &str = "slipway_notes";

/// Keeps notes as files.
#[derive(Model)]
pub struct Settings {
    /// The folder that holds the notes.
    folder: String,
    /// Who signs the notes.
    #[tf(default = "nobody")]
    signer: String,
    /// Stands for an API token.
    token: Option<SecretString>,
}

pub struct Notes {
    folder: Folder,
    signer: String,
    token: Option<SecretString>,
}

#[async_trait]
impl Provider for Notes {
    const NAME: &'static str = "notes";
    type Config = Settings;

    async fn configure(settings: Settings, _: &Context) -> Result<Self> {
        let Settings { folder, signer, token } = settings;
        let folder = Folder::open(folder).map_err(|e: Diagnostic| e.at(Settings::FOLDER))?;
        Ok(Self { folder, signer, token })
    }

    fn register(registry: &mut Registry<Self>) {
        registry.resource::<note::Note>("notes_note");
        registry.resource::<note::Note>("notes_memo");
        registry.resource::<board::Board>("notes_board");
        registry.resource::<fault::Fault>("notes_fault");
        registry.data_source::<lookups::Search>("notes_search");
        registry.ephemeral_resource::<lookups::Passphrase>("notes_passphrase");
        registry.function::<lookups::Excerpt>("excerpt");
        registry.function::<lookups::Echo>("echo");
    }
}

fn main() -> io::Result<()> {
    let sources = ["registry.terraform.io", "registry.opentofu.org"];
    let sources = sources.map(|host| format!("{host}/slipway/notes")).into();
    let is_debug = std::env::args().any(|argument| argument == "--debug");
    slipway_plugin::serve::<Notes>(if is_debug { Mode::Debug { sources } } else { Mode::Plugin })
}
