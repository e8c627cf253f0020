//! The CLI's `-parallelism`, which the plugin protocol does not tell.

use slipway_input::Environment;

/// From the variables that add arguments and, on Linux, from the CLI's own command line.
pub fn parallelism(environment: &Environment) -> Option<usize> {
    let added = ["TF_CLI_ARGS", "TF_CLI_ARGS_apply"].map(|name| environment.text(&[name]));
    let lines: Vec<_> = added.into_iter().chain([command_line()]).flatten().collect();
    last_value(&lines.join(" "))
}

#[cfg(unix)]
fn command_line() -> Option<String> {
    std::fs::read_to_string(format!("/proc/{}/cmdline", std::os::unix::process::parent_id())).ok()
}

#[cfg(not(unix))]
fn command_line() -> Option<String> {
    None
}

fn last_value(arguments: &str) -> Option<usize> {
    let words: Vec<_> =
        arguments.split(['\0', ' ', '=', '"', '\'']).filter(|word| !word.is_empty()).collect();
    let flag =
        words.windows(2).rfind(|pair| matches!(pair[0], "-parallelism" | "--parallelism"))?;
    flag[1].parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_flag_is_read_and_the_last_one_counts() {
        for (arguments, value) in [
            ("tofu\0apply\0-parallelism=1\0", Some(1)),
            ("terraform\0apply\0--parallelism\x003\0saved.plan\0", Some(3)),
            ("-parallelism='2' tofu\0apply\0-parallelism=20\0", Some(20)),
            ("tofu\0apply\0-var\0parallelism=1\0", None),
        ] {
            assert_eq!(last_value(arguments), value, "{arguments:?}");
        }
    }
}
