//! The schematics that have been posted, and the faults that tests have asked for.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;

use crate::catalog::{Release, sha256};
use crate::refusal::Refusal;
use crate::schematic::Schematic;

#[derive(Default)]
pub(crate) struct Store {
    schematics: Mutex<HashMap<String, Schematic>>,
    pub failures: Mutex<VecDeque<StatusCode>>,
}

impl Store {
    pub fn put(&self, schematic: Schematic) -> String {
        let id = sha256(&schematic.marshal());
        lock(&self.schematics).insert(id.clone(), schematic);
        id
    }

    pub fn get(&self, id: &str) -> Result<Schematic, Refusal> {
        let found = lock(&self.schematics).get(id).cloned();
        found.ok_or_else(|| (StatusCode::NOT_FOUND, format!("schematic ID {id:?} not found")))
    }

    /// A schematic is stored whatever it names. Only a build looks for those things.
    pub fn buildable(&self, id: &str, version: &str) -> Result<Release, Refusal> {
        let schematic = self.get(id)?;
        let release = Release::find(version)?;
        schematic.check_against(&release).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        Ok(release)
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
