//! Ties a model's fields to a VM's config. Each device states that tie once, and the same
//! statement reads the config into the model or writes the model into the config.

use std::collections::BTreeSet;

use slipway_plugin::Model;
use slipway_proxmox::{Config, Properties};
use slipway_proxmox_vm::config::{slots, split_slot};
use slipway_proxmox_vm::edit::ConfigDraft;

use super::bpg::Dialect;
use super::values::{Setting, Word};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Fills in the blocks that the model has.
    Read,
    /// Also adds a block for everything else that the VM has.
    Import,
    /// Writes the fields that are `Some`, and leaves the rest of the config alone.
    Write,
    /// Writes into a new VM.
    Create,
}

/// A key, or one property of it.
pub(crate) type Claim = (String, Option<&'static str>);

pub(crate) struct Link {
    pub draft: ConfigDraft,
    direction: Direction,
    dialect: Dialect,
    /// What is being linked is new, so a write of it disturbs nothing.
    pub is_fresh: bool,
    /// The same holds for these keys, which an added block brings.
    pub fresh_keys: BTreeSet<String>,
    /// What the model manages. What an earlier model claimed and this one does not was removed.
    pub claims: BTreeSet<Claim>,
}

/// A block that stands for one key of the config.
pub(crate) trait Device: Model + Default {
    fn link(&mut self, link: &mut Link, key: &str);

    /// A block can say that its device is switched off, and then it stands for no key.
    fn is_enabled(&self) -> bool {
        true
    }

    /// Whether the key holds a device of this kind.
    fn is_at(config: &Config, key: &str) -> bool {
        config.has(key)
    }
}

impl Link {
    pub fn new(config: Config, direction: Direction, dialect: Dialect, id: u32) -> Self {
        let (draft, is_fresh) = (ConfigDraft::new(id, config), direction == Direction::Create);
        Self {
            draft,
            direction,
            dialect,
            is_fresh,
            fresh_keys: BTreeSet::new(),
            claims: BTreeSet::new(),
        }
    }

    /// Whether a value goes into `key` even if the server would assume it.
    pub fn spells_out(&self, key: &str, is_changed: bool) -> bool {
        self.dialect == Dialect::Bpg
            && (is_changed || self.is_fresh || self.fresh_keys.contains(key))
    }

    /// Whether a block takes the place of what a clone's source had, instead of changing it.
    pub fn displaces_inherited(&self) -> bool {
        (self.direction, self.dialect) == (Direction::Create, Dialect::Bpg)
    }

    /// The VM has just been made, so its volumes hold nothing of its own.
    pub fn creates(&self) -> bool {
        self.direction == Direction::Create
    }

    pub fn reads(&self) -> bool {
        matches!(self.direction, Direction::Read | Direction::Import)
    }

    pub fn imports(&self) -> bool {
        self.direction == Direction::Import
    }

    pub fn claim(&mut self, key: &str) {
        self.claims.insert((key.to_owned(), None));
    }

    /// Reads `current` into the field, or calls `write` if the field wants something else.
    pub fn sync<T: PartialEq>(
        &mut self,
        field: &mut Option<T>,
        current: T,
        write: impl FnOnce(&mut Self, &T),
    ) {
        if self.reads() {
            *field = Some(current);
        } else if let Some(wanted) = field.as_ref().filter(|wanted| **wanted != current) {
            write(self, wanted);
        }
    }

    /// A whole key. `absent` is what the server assumes without it.
    pub fn key<T: Setting + Clone>(
        &mut self,
        field: &mut Option<T>,
        key: &str,
        absent: impl Into<T>,
    ) {
        self.claim(key);
        let absent = absent.into();
        // The server stores a space for text that it was sent empty.
        let text = self.draft.config.get(key).filter(|text| *text != " ");
        let current = text.and_then(T::parse).unwrap_or(absent.clone());
        self.sync(field, current, |link, wanted| {
            link.draft
                .config
                .set(key, if *wanted == absent { String::new() } else { wanted.print() });
        });
    }

    /// A key that bpg's provider writes even with the value `absent`.
    pub fn explicit_key<T: Setting + Clone>(
        &mut self,
        field: &mut Option<T>,
        key: &str,
        absent: impl Into<T>,
    ) {
        let before = self.draft.config.get(key).map(str::to_owned);
        self.key(field, key, absent);
        let is_changed = self.draft.config.get(key) != before.as_deref();
        if let Some(wanted) = field.as_ref().filter(|_| self.spells_out(key, is_changed)) {
            self.draft.config.set(key, wanted.print());
        }
    }

    /// A key that a new VM always states, and that stays even with the value `absent`.
    pub fn stated_key(&mut self, field: &mut Option<u32>, key: &str, absent: u32) {
        let current = self.draft.config.get(key).and_then(u32::parse).unwrap_or(absent);
        self.claim(key);
        let is_stated = self.direction == Direction::Create || self.spells_out(key, false);
        if let Some(wanted) = field.filter(|_| is_stated) {
            self.draft.config.set(key, wanted.print());
        }
        self.sync(field, current, |link, wanted| link.draft.config.set(key, wanted.print()));
    }

    /// The properties of a key.
    pub fn properties<'a>(&'a mut self, key: &'a str) -> PropertyLink<'a> {
        PropertyLink { link: self, key }
    }

    /// A block of settings that every VM has, spread over `keys`.
    pub fn settings<M: Default>(
        &mut self,
        block: &mut Option<M>,
        keys: &[&str],
        link: impl FnOnce(&mut M, &mut Self),
    ) {
        if self.imports() && keys.iter().any(|key| self.draft.config.has(key)) {
            block.get_or_insert_default();
        }
        if let Some(block) = block {
            link(block, self);
        }
    }

    pub fn device<D: Device>(&mut self, block: &mut Option<D>, key: &str) {
        if self.imports() {
            block.get_or_insert_default();
        }
        block.take_if(|device| !self.one_device(device, key));
    }

    /// Blocks whose position is their key's number.
    pub fn numbered<D: Device>(&mut self, blocks: &mut Vec<D>, prefix: &str) {
        while self.imports() && self.draft.config.has(&format!("{prefix}{}", blocks.len())) {
            blocks.push(D::default());
        }
        // A list has no holes. Past a device that is gone, the plan adds the blocks again, and
        // the apply finds their devices still there.
        let gone = (blocks.iter_mut().enumerate())
            .position(|(index, device)| !self.one_device(device, &format!("{prefix}{index}")));
        blocks.truncate(gone.unwrap_or(blocks.len()));
    }

    /// Numbered blocks that, if there are any, are all that a clone of bpg's keeps.
    pub fn numbered_exclusively<D: Device>(&mut self, blocks: &mut Vec<D>, prefix: &str) {
        self.numbered(blocks, prefix);
        if self.displaces_inherited() && !blocks.is_empty() {
            let is_extra = |key: &&str| matches!(split_slot(key), (bus, Some(number)) if bus == prefix && number as usize >= blocks.len());
            self.draft
                .steps
                .unplug
                .extend(self.draft.config.keys().filter(is_extra).map(Into::into));
        }
    }

    /// Blocks that name their own key, which lies on one of `buses`.
    pub fn named<D: Device>(
        &mut self,
        blocks: &mut Vec<D>,
        buses: &[(&str, u32)],
        key_of: fn(&mut D) -> &mut String,
    ) {
        if self.imports() {
            *blocks =
                Vec::from_iter(slots(buses).filter(|key| self.draft.config.has(key)).map(|key| {
                    let mut device = D::default();
                    *key_of(&mut device) = key;
                    device
                }));
        }
        blocks.retain_mut(|device| {
            let key = key_of(device).clone();
            self.one_device(device, &key)
        });
    }

    /// Returns whether the block stays in the model.
    pub fn one_device<D: Device>(&mut self, device: &mut D, key: &str) -> bool {
        let is_there = D::is_at(&self.draft.config, key);
        if self.reads() {
            if is_there {
                device.link(self, key);
            }
            return is_there || !device.is_enabled();
        }
        if !device.is_enabled() {
            self.draft.steps.unplug.extend(is_there.then(|| key.to_owned()));
            return true;
        }
        self.claim(key);
        let was_fresh = self.is_fresh;
        if is_there {
            device.link(self, key);
        } else {
            self.is_fresh = true;
            // On a clone an unset field is None, and a new device has nothing to inherit.
            device.or_defaults().link(self, key);
        }
        self.is_fresh = was_fresh;
        true
    }
}

/// A value that cannot break out of its property. Free text must be a [`Word`] to qualify.
pub(crate) trait Property: Setting + Clone {}

impl Property for bool {}
impl Property for u32 {}
impl Property for i64 {}
impl Property for f64 {}
impl Property for Word {}
impl Property for Vec<Word> {}

pub(crate) struct PropertyLink<'a> {
    link: &'a mut Link,
    key: &'a str,
}

impl PropertyLink<'_> {
    /// One property. `absent` is what the server assumes without it.
    pub fn with<T: Property>(
        self,
        field: &mut Option<T>,
        name: &'static str,
        absent: impl Into<T>,
    ) -> Self {
        let absent = absent.into();
        let read = |text: Option<&str>| text.and_then(T::parse).unwrap_or(absent.clone());
        self.custom(field, name, read, |wanted| (*wanted != absent).then(|| wanted.print()))
    }

    /// A property that bpg's provider writes even with the value `absent`.
    pub fn explicit<T: Property>(
        self,
        field: &mut Option<T>,
        name: &'static str,
        absent: impl Into<T>,
    ) -> Self {
        let before = self.link.draft.config.property(self.key, name);
        let Self { link, key } = self.with(field, name, absent);
        let is_changed = link.draft.config.property(key, name) != before;
        if let Some(wanted) = field.as_ref().filter(|_| link.spells_out(key, is_changed)) {
            link.draft.config.edit(key, |properties| properties.set(name, wanted.print()));
        }
        Self { link, key }
    }

    /// A property that the server insists on, so it is written even at its default.
    pub fn required(self, field: &mut Option<Word>, name: &'static str) -> Self {
        self.with(field, name, "")
    }

    /// A property with a spelling of its own. `write` returns `None` to leave it out.
    pub fn custom<T: PartialEq>(
        self,
        field: &mut Option<T>,
        name: &'static str,
        read: impl FnOnce(Option<&str>) -> T,
        write: impl FnOnce(&T) -> Option<String>,
    ) -> Self {
        let key = self.key;
        self.link.claims.insert((key.to_owned(), Some(name)));
        let current = read(self.link.draft.config.properties(key).get(name));
        self.link.sync(field, current, |link, wanted| {
            link.draft.config.edit(key, |properties: &mut Properties| match write(wanted) {
                Some(text) => properties.set(name, text),
                None => properties.remove(name),
            });
        });
        self
    }

    /// A property that the block cannot do without.
    pub fn mandatory<T: Property + Default>(self, field: &mut T, name: &'static str) -> Self {
        let mut optional = Some(field.clone());
        let this = self.with(&mut optional, name, T::default());
        *field = optional.unwrap_or_default();
        this
    }
}
