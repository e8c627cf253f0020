//! The server repeats a download's URL in full, and so does the wget that it runs.

const HIDDEN: &str = "(hidden)";

/// Takes the login, query and fragment out of every URL in the server's words.
pub(crate) fn hide_url_secrets(words: &str) -> String {
    words.split_inclusive(char::is_whitespace).map(hide_in_word).collect()
}

fn hide_in_word(word: &str) -> String {
    let (word, space) = word.split_at(word.trim_end().len());
    // A redirect may be relative, so a query counts even without a scheme.
    let (address, query) = match word.find(['?', '#']) {
        Some(at) if at + 1 == word.len() => (word, ""),
        Some(at) if word[..at].contains('/') || word[at..].contains('=') => word.split_at(at),
        _ => (word, ""),
    };
    let mut shown = match address.rsplit_once('@') {
        Some((login, rest)) if login.contains("//") => {
            let scheme = login.split("//").next().unwrap_or_default();
            format!("{scheme}//{HIDDEN}@{rest}")
        }
        _ => address.to_owned(),
    };
    if !query.is_empty() {
        shown = format!("{shown}?{HIDDEN}");
    }
    shown + space
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_queries_go_and_other_words_stay() {
        for (words, shown) in [
            ("get https://me:p@ss@host/a.iso?sig=1&b to /a", "get https://*@host/a.iso?* to /a"),
            ("'http://token@host:81/a' failed\n", "'http://*@host:81/a' failed\n"),
            ("Location: /b.iso?secret [following]", "Location: /b.iso?* [following]"),
            ("Location: b.iso?sig=1", "Location: b.iso?*"),
            ("http://host/a#key", "http://host/a?*"),
            ("is root@pam on /vms/7? try #2", "is root@pam on /vms/7? try #2"),
        ] {
            assert_eq!(hide_url_secrets(words), shown.replace('*', HIDDEN));
        }
    }
}
