//! Shell scripts that call the functions of `shell/host.sh`.

use slipway_ssh::quote;

use crate::{DEFAULT_DATA_DIR, K3sRole};

const LIBRARY: &str = include_str!("shell/host.sh");
const KILLALL: &str = include_str!("shell/killall.sh");
const UNINSTALL: &str = include_str!("shell/uninstall.sh");

/// It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Script {
    text: String,
    data_dir: String,
}

impl Script {
    pub fn new(role: K3sRole, data_dir: &str) -> Self {
        let text = format!("role={role} data_dir={}\n{LIBRARY}\n", quote(data_dir));
        Self { text, data_dir: data_dir.into() }
    }

    /// Calls a function. Each argument stays one word, whatever it holds.
    pub fn call(self, function: &'static str, arguments: &[&str]) -> Self {
        let words: Vec<_> = arguments.iter().map(|it| format!(" {}", quote(it))).collect();
        self.line(&format!("{function}{}", words.concat()))
    }

    /// Adds shell code, in which the caller has quoted all that is not its own.
    pub fn line(mut self, code: &str) -> Self {
        self.text.extend([code, "\n"]);
        self
    }

    pub fn with_tools(self) -> Self {
        let [killall, uninstall] =
            [KILLALL, UNINSTALL].map(|tool| tool.replace(DEFAULT_DATA_DIR, &self.data_dir));
        self.call("put_tools", &[&killall, &uninstall])
    }

    /// The braces make a shell read all of it before it runs any, so a script that is cut off
    /// does nothing, and no command can take the rest for its input.
    pub fn finish(self) -> String {
        format!("{{\n{}}} </dev/null\n", self.text)
    }
}
