//! Reads the part of the shell's language that providers send: lists, pipes, `if`, functions,
//! quotes, variables, `$(...)` and redirections. Anything else is an error.

use std::sync::Arc;

use crate::error::{ApiError, Result};
use crate::schema::regex;

pub(super) type Script = Vec<(Link, Pipeline)>;
pub(super) type Pipeline = Vec<Command>;
pub(super) type Word = Vec<Part>;

/// When a pipeline runs, given how the one before it ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    Always,
    OnSuccess,
    OnFailure,
}

pub(super) enum Command {
    Simple(Simple),
    If { condition: Script, then: Script, otherwise: Script },
    Function { name: String, body: Arc<Script> },
}

#[derive(Default)]
pub(super) struct Simple {
    pub assignments: Vec<(String, Word)>,
    pub words: Vec<Word>,
    pub input: Option<Word>,
    pub output: Option<Word>,
    pub errors_to_output: bool,
    pub drops_errors: bool,
}

pub(super) enum Part {
    Text(String),
    Variable { name: String, default: String, is_quoted: bool },
    Output { script: Script, is_quoted: bool },
}

const ENDS_WORD: &str = " \t\n;&|<>()";
/// Globs, backquotes, comments and the home folder.
const NOT_SIMULATED: &str = "*?`#~";

pub(super) fn parse(text: &str) -> Result<Script> {
    let mut parser = Parser { rest: text };
    let script = parser.script()?;
    if parser.rest.is_empty() { Ok(script) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn unexpected(&self) -> ApiError {
        let start: String = self.rest.chars().take(30).collect();
        ApiError::not_simulated(format_args!("the shell's syntax at {start:?}"))
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_match(&mut self, pattern: &regex::Regex) -> Option<regex::Captures<'a>> {
        let found = pattern.captures(self.rest)?;
        self.rest = &self.rest[found[0].len()..];
        Some(found)
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
    }

    fn operator(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.take(token)
    }

    fn next_word(&self) -> &str {
        self.rest.split(|c| ENDS_WORD.contains(c)).next().unwrap_or_default()
    }

    fn keyword(&mut self, word: &str) -> bool {
        self.next_word() == word && self.take(word)
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn script(&mut self) -> Result<Script> {
        let (mut script, mut link) = (Vec::new(), Link::Always);
        loop {
            self.rest = self.rest.trim_start();
            let is_closed = ["then", "elif", "else", "fi", "}"].contains(&self.next_word());
            if is_closed || self.rest.is_empty() || self.rest.starts_with(')') {
                return if link == Link::Always { Ok(script) } else { Err(self.unexpected()) };
            }
            let mut pipeline = vec![self.command()?];
            while !self.rest.starts_with("||") && self.take("|") {
                pipeline.push(self.command()?);
            }
            script.push((link, pipeline));
            link = if self.take("&&") {
                Link::OnSuccess
            } else if self.take("||") {
                Link::OnFailure
            } else {
                self.take(";");
                Link::Always
            };
        }
    }

    fn command(&mut self) -> Result<Command> {
        self.skip_blanks();
        let command = if self.keyword("if") {
            self.branches()?
        } else if let Some(head) = self.take_match(regex!(r"^(\w+)\(\)\s*\{\s")) {
            let body = Arc::new(self.script()?);
            self.expect("}")?;
            Command::Function { name: head[1].into(), body }
        } else {
            Command::Simple(self.simple()?)
        };
        self.skip_blanks();
        Ok(command)
    }

    /// What follows an `if` or an `elif`.
    fn branches(&mut self) -> Result<Command> {
        let condition = self.script()?;
        self.expect("then")?;
        let then = self.script()?;
        if self.keyword("elif") {
            let otherwise = vec![(Link::Always, vec![self.branches()?])];
            return Ok(Command::If { condition, then, otherwise });
        }
        let otherwise = if self.keyword("else") { self.script()? } else { Vec::new() };
        self.expect("fi")?;
        Ok(Command::If { condition, then, otherwise })
    }

    fn simple(&mut self) -> Result<Simple> {
        let mut simple = Simple::default();
        loop {
            if self.operator("2>&1") {
                simple.errors_to_output = true;
            } else if self.take_match(regex!(r"^2>/dev/null\b")).is_some() {
                simple.drops_errors = true;
            } else if self.rest.starts_with("2>") {
                return Err(self.unexpected());
            } else if self.take(">") {
                simple.output = Some(self.file_name()?);
            } else if self.take("<") {
                simple.input = Some(self.file_name()?);
            } else if self.next_word().is_empty() {
                let is_empty = simple.words.is_empty() && simple.assignments.is_empty();
                return if is_empty { Err(self.unexpected()) } else { Ok(simple) };
            } else if simple.words.is_empty()
                && let Some(name) = self.take_match(regex!(r"^(\w+)="))
            {
                simple.assignments.push((name[1].into(), self.word()?));
            } else {
                simple.words.push(self.word()?);
            }
        }
    }

    fn file_name(&mut self) -> Result<Word> {
        self.skip_blanks();
        if self.next_word().is_empty() { Err(self.unexpected()) } else { self.word() }
    }

    fn word(&mut self) -> Result<Word> {
        let (mut word, mut is_quoted) = (Vec::new(), false);
        while let Some(next) = self.rest.chars().next() {
            if !is_quoted && ENDS_WORD.contains(next) {
                break;
            } else if next == '`' || (!is_quoted && NOT_SIMULATED.contains(next)) {
                return Err(self.unexpected());
            } else if self.take("\"\"") {
                word.push(Part::Text(String::new()));
            } else if self.take("\"") {
                is_quoted = !is_quoted;
            } else if self.take("$") {
                word.push(self.expansion(is_quoted)?);
            } else {
                let literal = match is_quoted {
                    true => self.take_match(regex!(r#"^(?s:\\([$`"\\])|(.))"#)),
                    false => self.take_match(regex!(r"^(?s:'([^']*)'|\\(.)|([^']))")),
                };
                let literal = literal.ok_or_else(|| self.unexpected())?;
                let text = literal.iter().skip(1).flatten().map(|group| group.as_str());
                word.push(Part::Text(text.collect()));
            }
        }
        if is_quoted { Err(self.unexpected()) } else { Ok(word) }
    }

    /// What follows a `$`.
    fn expansion(&mut self, is_quoted: bool) -> Result<Part> {
        if self.take("(") {
            let script = self.script()?;
            self.expect(")")?;
            return Ok(Part::Output { script, is_quoted });
        }
        let found = (self.take_match(regex!(r"^\{(\w+)(?::-(\w*))?\}")))
            .or_else(|| self.take_match(regex!(r"^([1-9@]|[A-Za-z_]\w*)")))
            .ok_or_else(|| self.unexpected())?;
        let default = found.get(2).map_or("", |default| default.as_str()).into();
        Ok(Part::Variable { name: found[1].into(), default, is_quoted })
    }
}
