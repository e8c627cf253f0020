//! What YAML allows and a patch never means. Each is a value that lacks its quotes, and would be
//! cut short or dropped in silence.

use std::str::Chars;

use saphyr_parser::{Event, ScalarStyle, Span};

use crate::{ConfigError, Result};

/// Follows the parser's events through a text.
pub(super) struct Slips<'a> {
    rest: Chars<'a>,
    /// How many characters come before `rest`.
    passed: usize,
    open: Vec<Collection>,
}

struct Collection {
    is_map: bool,
    is_key: bool,
    children: usize,
}

impl<'a> Slips<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.chars(), passed: 0, open: Vec::new() }
    }

    pub fn check(&mut self, event: &Event<'_>, span: Span) -> Result<()> {
        match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_empty = *style == ScalarStyle::Plain && matches!(&**text, "" | "~");
                if is_empty && *anchor != 0 {
                    return Err(ConfigError::new(
                        "an anchor names nothing; put quotes around a value that starts with `&`",
                    ));
                }
                // A map that is a key, as in `{{ template }}`, gets a better message.
                let is_in_key = self.open.last().is_some_and(|parent| parent.is_key);
                if self.count_child() && !is_in_key && self.is_followed_by_separator(span) {
                    return Err(ConfigError::new(format!(
                        "the text at column {} is read as a key with no value; put a space after \
                         each `:`, and quotes around a value that has a comma",
                        span.start.col() + 1
                    )));
                }
            }
            Event::Alias(_) => _ = self.count_child(),
            Event::SequenceStart(_, tag) | Event::MappingStart(_, tag) => {
                let is_known = |suffix: &str| matches!(suffix, "map" | "seq");
                if tag.as_ref().is_some_and(|it| !it.is_yaml_core_schema() || !is_known(&it.suffix))
                {
                    return Err(unknown_tag());
                }
                let (is_map, is_key) =
                    (matches!(event, Event::MappingStart(..)), self.count_child());
                self.open.push(Collection { is_map, is_key, children: 0 });
            }
            Event::SequenceEnd | Event::MappingEnd => _ = self.open.pop(),
            _ => {}
        }
        Ok(())
    }

    /// Returns whether the child is a key.
    fn count_child(&mut self) -> bool {
        self.open.last_mut().is_some_and(|parent| {
            parent.children += 1;
            parent.is_map && parent.children % 2 == 1
        })
    }

    fn is_followed_by_separator(&mut self, key: Span) -> bool {
        while self.passed < key.end.index() && self.rest.next().is_some() {
            self.passed += 1;
        }
        self.rest.as_str().trim_start().starts_with([',', '}', '#'])
    }
}

pub(super) fn unknown_tag() -> ConfigError {
    ConfigError::new("unknown YAML tag; put quotes around a value that starts with `!`")
}
