//! Replays the exchanges recorded inside the machined of Talos 1.12.6, which ran in containers.

mod calls;
mod facts;
mod scene;
mod scripts;

use crate::together::together;

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_recorded_scenes_play_out() {
    together![
        scripts::maintenance_mode_answers_as_recorded,
        scripts::etcd_starts_as_recorded,
        scripts::a_missing_kubelet_image_plays_out_as_recorded,
        scripts::a_cluster_forms_and_changes_as_recorded,
        scripts::an_api_server_breaks_as_recorded,
    ];
}
