//! The errors and warnings of one command, printed as a CLI prints them.

use std::fmt::Write;
use std::sync::Mutex;

use slipway_plugin::protocol::{self, Severity, path_step::Selector};

use crate::Ran;

/// A step failed, and the [`Report`] says why.
#[derive(Clone, Copy, Debug)]
pub struct Failed;

pub type Result<T> = std::result::Result<T, Failed>;

#[derive(Default)]
pub struct Report {
    out: Mutex<Vec<String>>,
    errors: Mutex<Vec<String>>,
}

impl Report {
    pub fn say(&self, line: String) {
        self.out.lock().unwrap().push(line);
    }

    pub fn error(&self, subject: &str, summary: &str, detail: &str) -> Failed {
        self.errors.lock().unwrap().push(format!("Error: {summary}\n  with {subject}\n{detail}"));
        Failed
    }

    /// Adds what a provider said, and fails if that holds an error.
    pub fn take(&self, subject: &str, diagnostics: Vec<protocol::Diagnostic>) -> Result<()> {
        let mut outcome = Ok(());
        for diagnostic in diagnostics {
            let mut subject = subject.to_owned();
            if let Some(path) = &diagnostic.path {
                write!(subject, ", at {}", describe(path)).unwrap();
            }
            let (summary, detail) = (&diagnostic.summary, &diagnostic.detail);
            if diagnostic.severity() == Severity::Error {
                outcome = Err(self.error(&subject, summary, detail));
            } else {
                self.say(format!("Warning: {summary}\n  with {subject}\n{detail}"));
            }
        }
        outcome
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.lock().unwrap().is_empty()
    }

    pub fn finish(&self, code_on_success: i32) -> Ran {
        let print = |lines: &Mutex<Vec<String>>| lines.lock().unwrap().join("\n\n") + "\n";
        let code = if self.has_errors() { 1 } else { code_on_success };
        Ran { code: Some(code), stdout: print(&self.out), stderr: print(&self.errors) }
    }
}

pub fn describe(path: &protocol::Path) -> String {
    let step = |step: &protocol::PathStep| match step.selector.as_ref().unwrap() {
        Selector::Attribute(name) => format!(".{name}"),
        Selector::Key(key) => format!("[{key:?}]"),
        Selector::Index(index) => format!("[{index}]"),
    };
    path.steps.iter().map(step).collect::<String>().trim_start_matches('.').to_owned()
}
