//! Settings that are given on k3s's command line.

use serde_json::json;

use super::K3sConfig;

impl K3sConfig {
    pub(crate) fn put_flags(&mut self, words: Vec<String>) {
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix('-').map(|it| it.trim_start_matches('-')) else {
                continue;
            };
            let (key, value) = match flag.split_once('=') {
                Some((key, value)) => (key, json!(value)),
                None => {
                    (flag, words.next_if(|it| !it.starts_with('-')).map_or(json!(true), Into::into))
                }
            };
            self.put(long_name(key), value);
        }
    }
}

fn long_name(flag: &str) -> &str {
    match flag {
        "c" => "config",
        "d" => "data-dir",
        "i" => "node-ip",
        "l" => "log",
        "o" => "write-kubeconfig",
        "s" => "server",
        "t" => "token",
        long => long,
    }
}
