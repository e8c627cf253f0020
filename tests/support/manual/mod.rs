//! Follows the guides and runbooks word for word. CONTRIBUTING.md says how to write their blocks.

mod page;

use std::cell::RefCell;
use std::fs;
use std::path::Path;

pub use page::Page;
use page::{Block, Command};
use regex_lite::Regex;
use slipway_lab::hosts::Host;
use tempfile::NamedTempFile;

use super::hosts::Shell;
use super::{Project, Ran, World};

/// What the manual's examples name, and no test may dial.
const NEVER_DIALLED: [&str; 4] = ["example.com", "192.0.2.", "198.51.100.", "203.0.113."];

/// Runs `$2` in the shell that earlier commands have left in the file `$1`, and approves any plan.
const SHELL: &str = r#"
    unset TF_INPUT
    PATH=$PATH:$3
    source "$1"
    trap '{ unset TMPDIR; export -p; printf "cd %q\n" "$PWD"; } >"$1"' EXIT
    set -o pipefail
    eval "$2" 2>&1 <<<yes"#;

/// Someone who does what a page says. When it is dropped, it fails for each command that printed
/// other words than the page shows.
pub struct Reader<'a> {
    project: &'a Project,
    substitutions: Vec<(String, String)>,
    hosts: Vec<(&'static str, Host)>,
    shell: NamedTempFile,
    misprints: RefCell<Vec<String>>,
}

impl<'a> Reader<'a> {
    pub fn new(world: &World, project: &'a Project) -> Self {
        let network = world.lab().address(0).to_string();
        Self {
            project,
            substitutions: vec![("192.0.2.".into(), network.trim_end_matches('0').into())],
            hosts: Vec::new(),
            shell: NamedTempFile::new().unwrap(),
            misprints: RefCell::default(),
        }
    }

    /// Puts a value of the lab's where the page has one that its readers replace with their own.
    pub fn with(mut self, shown: &str, own: impl AsRef<str>) -> Self {
        self.substitutions.push((shown.into(), own.as_ref().into()));
        self
    }

    /// Runs the commands with the prompt `root@NAME#` there.
    pub fn on(mut self, name: &'static str, host: Host) -> Self {
        self.hosts.push((name, host));
        self
    }

    /// Takes each block under that heading, and under its subheadings.
    pub fn follow(&self, page: &str, heading: &str) {
        println!("\n#### {page}: {heading}");
        let mut blocks = Page::read(page).blocks;
        blocks.retain(|block| block.headings.iter().any(|it| it == heading));
        assert!(!blocks.is_empty(), "{page} has no block under {heading:?}");
        for block in blocks {
            let block = Block { text: self.localise(&block.text), ..block };
            match block.language.as_str() {
                "console" => block.commands().iter().for_each(|command| self.run(command)),
                "hcl" => self.write(&block.text),
                "diff" => self.edit(&block.text),
                other => panic!("a reader cannot follow a block of {other:?}"),
            }
        }
    }

    fn localise(&self, text: &str) -> String {
        let text =
            self.substitutions.iter().fold(text.to_owned(), |it, (old, new)| it.replace(old, new));
        assert!(
            !NEVER_DIALLED.iter().any(|it| text.contains(it)),
            "give the lab's own for: {text}"
        );
        text
    }

    fn run(&self, command: &Command) {
        let ran = match &command.host {
            Some(name) => {
                let (_, host) = self.hosts.iter().find(|(own, _)| own == name).expect(name);
                host.sh(&command.line)
            }
            None => {
                let bin = Path::new(env!("CARGO_BIN_EXE_slipway")).parent().unwrap();
                let [state, bin] = [self.shell.path(), bin].map(|it| it.to_str().unwrap());
                self.project.exec("bash", &["-c", SHELL, "bash", state, &command.line, bin])
            }
        };
        println!("$ {}\n{}{}", command.line, ran.stdout, ran.stderr);
        let must_fail = command.shown.lines().any(|it| it.to_lowercase().starts_with("error"));
        let ran = if must_fail { ran.fails() } else { ran.ok() };
        if let Some(missing) = first_missing(&command.shown, &ran) {
            self.misprints
                .borrow_mut()
                .push(format!("`{}` did not print: {missing}", command.line));
        }
    }

    /// The first line of a block may name its file, in a comment.
    fn write(&self, block: &str) {
        let name = block.lines().next().unwrap().strip_prefix("# ").unwrap_or("main.tf");
        self.project.put(name, block);
    }

    fn edit(&self, diff: &str) {
        let side = |left_out: char| {
            let lines = diff.lines().filter(move |it| !it.starts_with(left_out));
            lines.map(|it| it.get(1..).unwrap_or(""))
        };
        let pattern = side('+').map(|line| match line.trim() {
            "..." => "(?s:.*?)".into(),
            _ => regex_lite::escape(line),
        });
        let old = Regex::new(&format!("(?m)^{}$", Vec::from_iter(pattern).join("\n"))).unwrap();
        let files = fs::read_dir(self.project.path("")).unwrap().map(|it| it.unwrap().path());
        let files = files.filter(|it| it.extension().is_some_and(|it| it == "tf"));
        let texts = Vec::from_iter(files.map(|it| (fs::read_to_string(&it).unwrap(), it)));
        let places =
            texts.iter().flat_map(|(text, path)| old.find_iter(text).map(move |_| (text, path)));
        let [(text, path)] = Vec::from_iter(places)[..] else {
            panic!("this does not fit exactly one place:\n{diff}\nof {texts:#?}")
        };
        let new = Vec::from_iter(side('-')).join("\n");
        fs::write(path, &*old.replace(text, regex_lite::NoExpand(&new))).unwrap();
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let misprints = self.misprints.take().join("\n");
        println!("{misprints}");
        assert!(misprints.is_empty() || std::thread::panicking(), "the page is out of date");
    }
}

/// `...` in `shown` stands for any text, and all white space is alike.
pub fn first_missing(shown: &str, ran: &Ran) -> Option<String> {
    let printed = ran.text();
    let mut rest = printed.as_str();
    for part in shown.split("...").map(|it| Vec::from_iter(it.split_whitespace()).join(" ")) {
        match rest.split_once(&part) {
            Some((_, after)) => rest = after,
            None => return Some(part),
        }
    }
    None
}

/// The page's one command that contains `part`.
pub fn command_with(page: &str, part: &str) -> String {
    let blocks = Page::read(page).blocks.into_iter().filter(|it| it.language == "console");
    let mut lines = Vec::from_iter(blocks.flat_map(|it| it.commands()).map(|it| it.line));
    lines.retain(|it| it.contains(part));
    assert_eq!(lines.len(), 1, "{lines:?}");
    lines.remove(0)
}
