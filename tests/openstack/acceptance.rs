//! Every type's life on the user's own cloud: `make acceptance`.

use std::env;

use crate::lifecycle::{every_type, import, update};
use crate::support::acceptance::{self, Tidy};
use crate::support::cloud::Site;
use crate::support::{Cli, World};

#[test]
#[ignore = "makes servers on a real cloud; see `make acceptance`"]
fn on_your_own_cloud() {
    acceptance::require_consent(&["OS_AUTH_URL", "OS_CLOUD"]);
    let world = World::start();
    let mut project = every_type(&world, Cli::Terraform, &acceptance::name());
    // The project has a home of its own, and clouds.yaml is in the user's.
    let config =
        env::var_os("XDG_CONFIG_HOME").or(env::home_dir().map(|it| it.join(".config").into()));
    project.set_env("XDG_CONFIG_HOME", config.unwrap_or_default());
    acceptance::pass_on(&mut project, &["OS_"]);
    let Tidy(project) = &Tidy(project);
    project.apply();
    update(project);
    import(project);
    project.destroy();
}

#[test]
#[ignore = "needs root"]
fn it_needs_a_cloud_and_consent() {
    let site = Site::start();
    let login = site.openstack().tenant.env(&site.openstack().front);
    acceptance::assert_refused("acceptance::on_your_own_cloud", "", &login);
    acceptance::assert_refused("acceptance::on_your_own_cloud", "1", &login[1..]);
    assert!(site.requests().is_empty());
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn it_touches_only_what_it_made() {
        let site = Site::start();
        let before = site.inventory();
        let login = site.openstack().tenant.env(&site.openstack().front);
        acceptance::run("acceptance::on_your_own_cloud", "1", &login);
        assert!(site.requests().iter().any(|request| request["method"] == "DELETE"));
        assert_eq!(site.inventory(), before);
    }
}
