//! Routes, parameters and property strings, and the checks that the server makes before any handler runs.

#[cfg(test)]
mod conformance;
mod cpu;
mod formats;
mod pattern;
mod props;
mod request;
mod size;
mod tables;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::Version;
pub(crate) use cpu::{cpu_models, is_32_bit_cpu, is_arm_cpu};
pub(crate) use formats::{hotplug_features, split_list};
pub(crate) use pattern::regex;
pub(crate) use request::{API_ROOT, RawParams, scalar};
pub(crate) use size::{format_size, parse_size};
pub(crate) use tables::family;
use tables::{Table, Type};

/// Names with their values, as text: parameters, a configuration, or the parts of a property string.
pub(crate) type Map = BTreeMap<String, String>;

pub(crate) struct Schema {
    tables: BTreeMap<&'static str, Table>,
}

impl Schema {
    pub fn of(version: Version) -> &'static Self {
        static V8: LazyLock<Schema> =
            LazyLock::new(|| Schema { tables: tables::read(Version::V8) });
        static V9: LazyLock<Schema> =
            LazyLock::new(|| Schema { tables: tables::read(Version::V9) });
        if version == Version::V9 { &V9 } else { &V8 }
    }

    pub fn is_config_key(&self, key: &str) -> bool {
        self.tables["config"].fields.contains_key(key)
    }

    /// Integers and booleans are read back as JSON numbers. All else is a string, `cpulimit` and `memory` too.
    pub fn config_json(&self, key: &str, value: &str) -> Value {
        let field = self.tables["config"].fields.get(key);
        match value.parse::<i64>() {
            Ok(number) if field.is_some_and(|f| matches!(f.kind, Type::Int | Type::Bool)) => {
                number.into()
            }
            _ => value.into(),
        }
    }
}
