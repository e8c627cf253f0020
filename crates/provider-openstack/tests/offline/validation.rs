//! What is refused before any request.

use crate::{Offline, server};

#[test]
fn user_data_has_novas_limit_and_is_never_quoted() {
    let Offline { project, .. } = Offline::new(&server("user_data = file(\"data\")"));
    project.put("data", &"MARKER ".repeat(7021));
    project.run(&["validate"]).ok();
    project.put("data", &"MARKER ".repeat(7022));
    project.run(&["validate"]).fails_with("49,149 bytes").never_says("MARKER");
}

#[test]
fn a_server_that_nova_would_refuse_is_refused() {
    let disk =
        |source: &str, more: &str| format!("block_device {{\nsource_type = {source:?}\n{more}\n}}");
    let in_cinder = "destination_type = \"volume\"";
    for (arguments, flaw) in [
        ("network {}".into(), "needs a `uuid`, a `name` or a `port`"),
        ("network_mode = \"none\"".into(), "`network` and `network_mode` cannot both be set"),
        (disk("blank", "volume_size = 1"), "needs a `destination_type`"),
        (disk("snapshot", in_cinder), "needs the `uuid` of its source"),
        (disk("blank", in_cinder), "needs a `volume_size`"),
        (disk("image", &format!("{in_cinder}\nuuid = \"i\"")), "needs a `volume_size`"),
    ] {
        Offline::new(&server(&arguments)).project.run(&["validate"]).fails_with(flaw);
    }
}
