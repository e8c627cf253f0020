use serde_json::Value;

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A plan, with what `show -json` says of it.
pub struct ShownPlan {
    pub ran: Ran,
    pub json: Value,
}

impl Ran {
    /// Standard error, without the log.
    pub fn diagnostics(&self) -> String {
        let lines = self.stderr.lines().skip_while(|line| !line.starts_with("Error: "));
        lines.filter(|line| !line.starts_with("20")).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that the command failed, with any number of errors.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert_eq!(self.code, Some(1), "the command did not fail:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks the outcome of `plan -detailed-exitcode`.
    #[track_caller]
    pub fn is_empty_plan(self) -> Self {
        assert_eq!(self.code, Some(0), "the plan is not empty:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Everything printed, on one line: the CLIs wrap their messages.
    pub fn text(&self) -> String {
        format!("{} {}", self.stdout, self.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        assert!(
            self.text().contains(phrase),
            "{phrase:?} is not in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, phrase: &str) -> Self {
        assert!(!self.text().contains(phrase), "{phrase:?} is in:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that the command failed with exactly one error, which holds `phrase`.
    #[track_caller]
    pub fn fails_with(self, phrase: &str) -> Self {
        let errors = self.stderr.lines().filter(|line| line.starts_with("Error: ")).count();
        assert_eq!(
            (self.code, errors),
            (Some(1), 1),
            "not one error:\n{}{}",
            self.stdout,
            self.stderr
        );
        self.says(phrase)
    }
}

impl ShownPlan {
    /// What is to change, as in `["proxmox_vm.a: update", "proxmox_vm.b: delete, create"]`.
    pub fn changes(&self) -> Vec<String> {
        let describe = |change: &Value| {
            let actions: Vec<_> =
                change["change"]["actions"].as_array()?.iter().filter_map(Value::as_str).collect();
            (actions != ["no-op"])
                .then(|| format!("{}: {}", change["address"].as_str().unwrap(), actions.join(", ")))
        };
        self.json["resource_changes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(describe)
            .collect()
    }
}
