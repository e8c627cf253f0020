//! Steps that change the admission settings of three control planes, through either set of types.
//! No version of a static pod shows such a change.

use crate::cluster::{CONTROL_PLANES, Cluster, patch_of};

fn enforce(level: &str) -> String {
    let plugin =
        format!("{{name: PodSecurity, configuration: {{defaults: {{enforce: {level}}}}}}}");
    patch_of(&CONTROL_PLANES, &format!("cluster: {{apiServer: {{admissionControl: [{plugin}]}}}}"))
}

pub fn a_typo_stops_at_the_first_api_server(cluster: &Cluster) {
    cluster.add(&enforce("baselin"));
    for _ in 0..2 {
        cluster.fails_early_with("PodSecurity");
        assert_eq!(cluster.count_configs_with(&CONTROL_PLANES, "baselin\n"), 1);
        let serving = CONTROL_PLANES.iter().filter(|it| cluster.machine(**it).has_passed_readyz());
        assert_eq!(serving.count(), 2);
    }
}

pub fn the_corrected_typo_reaches_one_api_server_at_a_time(cluster: &Cluster) {
    cluster.edit(&enforce("baselin"), &enforce("restricted"));
    rolls_out(cluster);
    assert_eq!(cluster.count_configs_with(&CONTROL_PLANES, "enforce: restricted"), 3);
}

fn valid_settings_reach_one_api_server_at_a_time(cluster: &Cluster) {
    cluster.add(&enforce("privileged"));
    rolls_out(cluster);
    cluster.edit(&enforce("privileged"), "");
}

pub fn removing_the_typo_repairs_the_api_server(cluster: &Cluster) {
    cluster.edit(&enforce("baselin"), "");
    cluster.try_apply().ok();
    cluster.assert_api_servers_ready(&CONTROL_PLANES);
    cluster.assert_settled().never_says("Warning");
}

fn rolls_out(cluster: &Cluster) {
    let apply = || drop(cluster.try_apply().ok());
    assert_eq!(cluster.most_api_servers_down_during(&CONTROL_PLANES, apply), 1);
    cluster.assert_settled().never_says("Warning");
}

mod soak {
    use super::*;
    use crate::siderolabs;
    use crate::story::step;
    use crate::support::Cli;

    fn rolls_settings(cluster: &Cluster) {
        step(cluster, valid_settings_reach_one_api_server_at_a_time);
        step(cluster, a_typo_stops_at_the_first_api_server);
        step(cluster, the_corrected_typo_reaches_one_api_server_at_a_time);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn valid_and_invalid_settings_lose_no_write() {
        let cluster = Cluster::running(Cli::Tofu, &CONTROL_PLANES);
        cluster.loses_no_write(|| rolls_settings(&cluster));
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn the_siderolabs_types_roll_them_in_the_same_way() {
        rolls_settings(&siderolabs::healthy(Cli::Tofu, &CONTROL_PLANES));
    }
}
