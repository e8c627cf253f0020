use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::contract::VmCaller;

/// The name and type of a note that the caller keeps for us.
pub(crate) struct Note<T>(&'static str, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Note<T> {
    pub const fn named(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub fn get(&self, caller: &dyn VmCaller) -> Option<T> {
        serde_json::from_str(caller.note(self.0)?.get()).ok()
    }

    pub fn set(&self, caller: &dyn VmCaller, value: &T) {
        caller.set_note(self.0, &to_raw_value(value).expect("notes are plain data"));
    }

    pub fn clear(&self, caller: &dyn VmCaller) {
        caller.set_note(self.0, RawValue::NULL);
    }
}
