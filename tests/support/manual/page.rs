//! The headings and code blocks of a Markdown page.

use crate::support::in_checkout;

pub struct Block {
    /// The headings that it stands under, outermost first.
    pub headings: Vec<String>,
    pub language: String,
    pub text: String,
}

/// One command of a `console` block.
pub struct Command {
    /// Where it runs, if the prompt is `root@HOST#` and not `$`.
    pub host: Option<String>,
    pub line: String,
    pub shown: String,
}

#[derive(Default)]
pub struct Page {
    pub headings: Vec<String>,
    pub blocks: Vec<Block>,
    pub prose: String,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(in_checkout(path)).expect(path);
        let (mut page, mut open) = (Self::default(), Vec::new());
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let indent = line.len() - line.trim_start().len();
                let body = lines.by_ref().take_while(|it| it.trim() != "```");
                let text = body.map(|it| format!("{}\n", it.get(indent..).unwrap_or(""))).collect();
                page.blocks.push(Block { headings: open.clone(), language: language.into(), text });
            } else if let Some((marks, title)) = line.split_once("# ")
                && marks.bytes().all(|it| it == b'#')
            {
                open.truncate(marks.len());
                open.push(title.to_owned());
                page.headings.push(title.into());
            } else {
                page.prose += &format!("{line}\n");
            }
        }
        page
    }
}

impl Block {
    pub fn commands(&self) -> Vec<Command> {
        let mut commands: Vec<Command> = Vec::new();
        for line in self.text.lines() {
            let remote = line.strip_prefix("root@").and_then(|it| it.split_once("# "));
            let typed = match remote {
                Some((host, line)) => Some((Some(host.into()), line)),
                None => line.strip_prefix("$ ").map(|line| (None, line)),
            };
            match (typed, commands.last_mut()) {
                (Some((host, line)), _) => {
                    commands.push(Command { host, line: line.into(), shown: String::new() })
                }
                (None, Some(last)) if last.line.ends_with('\\') => {
                    last.line += &format!("\n{line}")
                }
                (None, Some(last)) => last.shown += &format!("{line}\n"),
                (None, None) => panic!("a console block must start with a prompt: {line}"),
            }
        }
        commands
    }
}
