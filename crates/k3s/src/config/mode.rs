//! File modes. k3s turns the YAML value into text, and reads that as octal: `644` and `"0644"`
//! give rw-r--r--, and `0o644`, which YAML makes 420, does not.

/// The text that gives k3s the mode of a spelling such as `0o644`.
pub fn from_prefixed(spelling: &str) -> Option<String> {
    spelling.strip_prefix("0o").or(spelling.strip_prefix("0O")).map(|digits| format!("0{digits}"))
}

pub fn problem(text: &str) -> Option<String> {
    let Some(mode) = u16::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o777) else {
        return Some(format!("must be an octal mode, such as \"0640\"{}", decimal_hint(text)));
    };
    // A leading zero says that octal is meant, however odd the mode.
    (!text.starts_with('0') && !is_plausible(mode)).then(|| {
        format!(
            "is read by k3s as octal, which gives the unusual mode {mode:04o}; write the mode in \
             quotes with a leading zero{}",
            decimal_hint(text)
        )
    })
}

/// The owner may read, and so may whoever may write or execute.
fn is_plausible(mode: u16) -> bool {
    mode & 0o400 != 0 && [mode >> 3, mode].iter().all(|rights| rights & 7 == 0 || rights & 4 != 0)
}

/// `yamldecode` and JSON make 420 of 0644.
fn decimal_hint(text: &str) -> String {
    let mode = text.parse().ok().filter(|mode| *mode <= 0o777 && is_plausible(*mode));
    mode.map(|mode| format!("; you probably mean \"{mode:04o}\"")).unwrap_or_default()
}
