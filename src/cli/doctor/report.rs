use std::fmt::Display;

/// Prints each finding as it is made.
#[derive(Default)]
pub struct Report {
    pub findings: usize,
    pub faults: usize,
}

impl Report {
    pub fn heading(&self, server: &str) {
        println!("{server}");
    }

    /// No variable names a server of this kind.
    pub fn skipped(&self, server: &str, variable: &str) {
        println!("{server}: skipped, because {variable} is not set");
    }

    pub fn ok(&mut self, check: &str, finding: impl Display) {
        self.print("ok", check, finding, "");
    }

    /// Something that only some configurations need.
    pub fn warning(&mut self, check: &str, finding: impl Display, fix: &str) {
        self.print("warning", check, finding, fix);
    }

    pub fn fault(&mut self, check: &str, finding: impl Display, fix: &str) {
        self.faults += 1;
        self.print("ERROR", check, finding, fix);
    }

    fn print(&mut self, verdict: &str, check: &str, finding: impl Display, fix: &str) {
        self.findings += 1;
        println!("  {verdict:<8} {check}: {finding}");
        fix.lines().for_each(|line| println!("             {line}"));
    }
}
