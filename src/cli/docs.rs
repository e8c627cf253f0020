use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::providers;

pub fn write(folder: &Path) -> Result<()> {
    for provider in providers::ALL {
        for page in (provider.pages)() {
            let path = folder.join(provider.name).join(page.path);
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| fs::write(&path, page.markdown))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
