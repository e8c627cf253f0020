//! Runs a script.

use std::collections::HashMap;
use std::mem::{replace, take};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::programs;
use super::syntax::{Command, Link, Part, Pipeline, Script, Simple, Word, parse};
use crate::call::Call;
use crate::error::{ApiError, Result};

#[derive(Default)]
pub(super) struct Streams {
    pub input: Vec<u8>,
    pub output: Vec<u8>,
    pub errors: String,
}

impl Streams {
    pub fn print(&mut self, line: impl AsRef<str>) {
        self.output.extend(line.as_ref().bytes().chain([b'\n']));
    }

    /// The exit status, once an error has been printed.
    fn status_of(&mut self, outcome: Result<u32>) -> u32 {
        outcome.unwrap_or_else(|error| {
            self.errors += &format!("{}\n", error.message.trim_end());
            error.errors.iter().for_each(|(key, why)| self.errors += &format!("{key}: {why}\n"));
            if error.status == 501 { 127 } else { 1 }
        })
    }
}

#[derive(Clone)]
pub(super) struct Shell {
    root: Call,
    /// From `$1` on.
    arguments: Vec<String>,
    variables: HashMap<String, String>,
    functions: HashMap<String, Arc<Script>>,
    stops_on_error: bool,
    on_exit: String,
    umask: u32,
    /// The status of the last `$(...)`, which is that of an assignment.
    substituted: u32,
}

impl Shell {
    pub fn new(root: Call, arguments: Vec<String>) -> Self {
        Self {
            root,
            arguments,
            variables: HashMap::new(),
            functions: HashMap::new(),
            stops_on_error: false,
            on_exit: String::new(),
            umask: 0o022,
            substituted: 0,
        }
    }

    /// Returns the exit status.
    pub async fn interpret(mut self, text: &str, streams: &mut Streams) -> u32 {
        let status = self.run_text(text, streams).await;
        self.run_text(&self.on_exit.clone(), streams).await;
        status
    }

    async fn run_text(&mut self, text: &str, streams: &mut Streams) -> u32 {
        match parse(text) {
            Ok(script) => self.run(&script, streams).await,
            Err(error) => streams.status_of(Err(error)),
        }
    }

    fn run<'a>(&'a mut self, script: &'a Script, streams: &'a mut Streams) -> BoxFuture<'a, u32> {
        async move {
            let mut status = 0;
            for (index, (link, pipeline)) in script.iter().enumerate() {
                if matches!((link, status), (Link::OnSuccess, 1..) | (Link::OnFailure, 0)) {
                    continue;
                }
                status = self.pipeline(pipeline, streams).await;
                let is_tested = script.get(index + 1).is_some_and(|next| next.0 != Link::Always);
                if status != 0 && self.stops_on_error && !is_tested {
                    break;
                }
            }
            status
        }
        .boxed()
    }

    async fn pipeline(&mut self, pipeline: &Pipeline, streams: &mut Streams) -> u32 {
        if let [command] = pipeline.as_slice() {
            return self.command(command, streams).await;
        }
        let (mut status, mut passed) = (0, take(&mut streams.input));
        for command in pipeline {
            let mut own = Streams { input: passed, ..Streams::default() };
            status = self.clone().command(command, &mut own).await;
            streams.errors += &own.errors;
            passed = own.output;
        }
        streams.output.extend(passed);
        status
    }

    async fn command(&mut self, command: &Command, streams: &mut Streams) -> u32 {
        match command {
            Command::Function { name, body } => {
                self.functions.insert(name.clone(), body.clone());
                0
            }
            Command::If { condition, then, otherwise } => {
                let stops_on_error = take(&mut self.stops_on_error);
                let holds = self.run(condition, streams).await == 0;
                self.stops_on_error = stops_on_error;
                self.run(if holds { then } else { otherwise }, streams).await
            }
            Command::Simple(simple) => {
                let outcome = self.simple(simple, streams).await;
                streams.status_of(outcome)
            }
        }
    }

    async fn simple(&mut self, simple: &Simple, streams: &mut Streams) -> Result<u32> {
        self.substituted = 0;
        for (name, word) in &simple.assignments {
            let value = self.expand(word, streams).await.join(" ");
            self.variables.insert(name.clone(), value);
        }
        let mut words = Vec::new();
        for word in &simple.words {
            words.extend(self.expand(word, streams).await);
        }
        if words.is_empty() {
            return Ok(self.substituted);
        }

        let mut own = Streams::default();
        if let Some(word) = &simple.input {
            let path = self.expand(word, streams).await.concat();
            own.input = std::fs::read(&*self.root.bytes_at(&path)?)?;
        } else {
            own.input = take(&mut streams.input);
        }
        let outcome = self.invoke(&words, &mut own).await;
        let status = own.status_of(outcome);
        if simple.input.is_none() {
            streams.input = own.input;
        }
        if simple.errors_to_output {
            own.output.extend(own.errors.bytes());
        } else if !simple.drops_errors {
            streams.errors += &own.errors;
        }
        match &simple.output {
            Some(word) => match self.expand(word, streams).await.concat().as_str() {
                "/dev/null" => {}
                path => self.root.write_file(path, &own.output, 0o666 & !self.umask)?,
            },
            None => streams.output.extend(own.output),
        }
        Ok(status)
    }

    /// Runs a function, a builtin or a program.
    async fn invoke(&mut self, words: &[String], streams: &mut Streams) -> Result<u32> {
        if let Some(body) = self.functions.get(&words[0]).cloned() {
            let outer = replace(&mut self.arguments, words[1..].into());
            let status = self.run(&body, streams).await;
            self.arguments = outer;
            return Ok(status);
        }
        let name = words[0].rsplit('/').next().unwrap_or_default();
        let arguments: Vec<_> = words[1..].iter().map(String::as_str).collect();
        match (name, arguments.as_slice()) {
            ("set", ["-e"]) => self.stops_on_error = true,
            ("trap", [script, "EXIT"]) => self.on_exit = (*script).into(),
            ("umask", [mask]) => {
                self.umask = u32::from_str_radix(mask, 8).map_err(ApiError::failed)?;
            }
            ("export", [assignment]) => {
                let pair = assignment.split_once('=');
                self.variables.extend(pair.map(|(name, value)| (name.into(), value.into())));
            }
            ("sh" | "bash", ["-c", script, ..]) => {
                let arguments = words.get(4..).unwrap_or_default().into();
                return Ok(Self::new(self.root.clone(), arguments)
                    .interpret(script, streams)
                    .await);
            }
            _ => return programs::run(&self.root, name, &arguments, self.umask, streams).await,
        }
        Ok(0)
    }

    /// The fields that a word becomes. What is not quoted splits at blanks.
    async fn expand(&mut self, word: &Word, streams: &mut Streams) -> Vec<String> {
        let mut fields: Vec<String> = Vec::new();
        for part in word {
            let pieces = match part {
                Part::Text(text) => vec![text.clone()],
                Part::Variable { name, .. } if name == "@" => self.arguments.clone(),
                Part::Variable { name, default, is_quoted } => {
                    let value = match name.parse::<usize>() {
                        Ok(number) => self.arguments.get(number.wrapping_sub(1)),
                        Err(_) => self.variables.get(name),
                    };
                    split(value.filter(|value| !value.is_empty()).unwrap_or(default), *is_quoted)
                }
                Part::Output { script, is_quoted } => {
                    let mut own = Streams::default();
                    let mut subshell = Self { stops_on_error: false, ..self.clone() };
                    self.substituted = subshell.run(script, &mut own).await;
                    streams.errors += &own.errors;
                    split(String::from_utf8_lossy(&own.output).trim_end_matches('\n'), *is_quoted)
                }
            };
            let mut pieces = pieces.into_iter();
            if let Some(last) = fields.last_mut() {
                last.extend(pieces.next());
            }
            fields.extend(pieces);
        }
        fields
    }
}

fn split(text: &str, is_quoted: bool) -> Vec<String> {
    if is_quoted { vec![text.into()] } else { text.split_whitespace().map(String::from).collect() }
}
