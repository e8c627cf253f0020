//! Where a machine's logs are, and how Talos writes in them.

use serde_json::Value;

use super::Node;
use crate::logs::Log;
use crate::state::Pod;

impl Node {
    pub(crate) fn service_log(&self, id: &str) -> Log {
        Log::of_service(self.path(&format!("/var/log/{id}.log")))
    }

    pub(crate) fn container_log(&self, pod: &Pod, attempt: u32) -> Log {
        Log::of_container(self.path(&format!("{}/{attempt}.log", pod.log_folder())))
    }

    pub(crate) fn log_controller_failure(&self, controller: &str, error: &str) {
        let error = format!(r#", "error": {}"#, Value::from(error));
        self.log_controller(controller, "\x1b[31mERROR\x1b[0m controller failed", &error);
    }

    pub(crate) fn log_controller_debug(&self, controller: &str, message: &str) {
        self.log_controller(controller, &format!("\x1b[35mDEBUG\x1b[0m {message}"), "");
    }

    fn log_controller(&self, controller: &str, message: &str, more_fields: &str) {
        let now = humantime::format_rfc3339_millis(slipway_lab_clock::now());
        let fields = format!(r#""component": "controller-runtime", "controller": "{controller}""#);
        self.log("controller-runtime", &format!("{now} {message} {{{fields}{more_fields}}}"));
    }

    pub(crate) fn log(&self, service: &str, text: &str) {
        self.service_log(service).append(text);
    }
}
