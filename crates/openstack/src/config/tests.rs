use proptest::prelude::*;
use secrecy::ExposeSecret;

use super::*;

const CLOUDS: &str = "\
clouds:
  base: &base
    interface: internal
    verify: false
  one:
    <<: *base
    identity_api_version: 3
    auth:
      auth_url: https://keystone.test
      username: fromfile
      project_id: 0123
      user_domain_name: Staff
    regions:
      - north
      - name: south
        values:
          compute_endpoint_override: https://nova.test
";
const SECURE: &str = "clouds:\n  one:\n    auth:\n      password: 007\n";

fn layer(settings: &[(&str, &str)]) -> Layer {
    settings.iter().map(|(name, value)| (name, value.to_string())).collect()
}

fn resolve(clouds: &[u8], written: &[(&str, &str)], env: &[(&str, &str)]) -> Result<CloudConfig> {
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        std::fs::write(dir.path().join(name), bytes).unwrap();
        dir.path().join(name).display().to_string()
    };
    let (clouds, secure) = (write("clouds.yaml", clouds), write("secure.yaml", SECURE.as_bytes()));
    let files = [("client_config_file", clouds.as_str()), ("client_secure_file", &secure)];
    let variables = env.iter().chain(&files);
    let variables = variables.map(|(name, value)| (format!("OS_{}", name.to_uppercase()), value));
    CloudConfig::resolve(layer(written), &variables.collect())
}

fn login(config: &CloudConfig) -> Value {
    match &config.identity {
        Identity::Password(login) | Identity::Application(login) => login.clone(),
        Identity::Token(token) => token.expose_secret().into(),
    }
}

#[test]
fn a_cloud_is_read_with_its_secrets_however_the_file_was_saved() {
    let windows = format!("\u{feff}{}", CLOUDS.replace('\n', "\r\n"));
    for text in [CLOUDS, CLOUDS.trim_end(), &windows] {
        let config = resolve(text.as_bytes(), &[], &[("cloud", "one")]).unwrap();
        let user = json!({"name": "fromfile", "domain": {"name": "Staff"}, "password": "007"});
        assert_eq!(login(&config), json!({"user": user}));
        assert_eq!(config.project, Some(json!({"id": "0123"})));
        assert_eq!((&*config.region, &*config.interface), ("north", "internal"));
        assert!(config.tls.insecure && config.overrides.is_empty());
    }
}

#[test]
fn what_is_written_beats_the_cloud_which_beats_the_environment() {
    let written = [("tenant_name", "mine"), ("region_name", "south"), ("insecure", "false")];
    let env = [("cloud", "one"), ("project_id", "other"), ("username", "other"), ("token", "old")];
    let config = resolve(CLOUDS.as_bytes(), &written, &env).unwrap();
    assert_eq!(config.project, Some(json!({"name": "mine", "domain": {"id": "default"}})));
    assert_eq!(login(&config)["user"]["name"], "fromfile");
    assert_eq!(config.overrides["compute"], "https://nova.test");
    assert!(!config.tls.insecure);
}

#[test]
fn the_variables_for_the_region_the_endpoint_type_and_tls_beat_the_cloud() {
    let clouds =
        CLOUDS.replace("    regions:", "    region_name: north\n    cacert: a.pem\n    regions:");
    let chosen = |written: &[(&str, &str)], env: &[(&str, &str)]| {
        let config =
            resolve(clouds.as_bytes(), written, &[env, &[("cloud", "one")]].concat()).unwrap();
        json!([config.region, config.overrides.get("compute"), config.tls.ca])
    };
    let env = [("region_name", "south"), ("cacert", "b.pem")];
    assert_eq!(chosen(&[], &[]), json!(["north", null, "a.pem"]));
    assert_eq!(chosen(&[], &env), json!(["south", "https://nova.test", "b.pem"]));
    assert_eq!(chosen(&[("region_name", "east")], &env), json!(["east", null, "b.pem"]));

    let env = [("cloud", "one"), ("endpoint_type", "admin"), ("insecure", "false")];
    let config = resolve(CLOUDS.as_bytes(), &[], &env).unwrap();
    assert_eq!((&*config.interface, config.tls.insecure), ("admin", false));
}

#[test]
fn clouds_yaml_is_found_in_the_home_folder_of_the_environment() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".config/openstack");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("clouds.yaml"), CLOUDS).unwrap();
    std::fs::write(folder.join("secure.yaml"), SECURE).unwrap();
    let environment = Environment::from_iter([("HOME", home.path())]);
    let config = CloudConfig::resolve(layer(&[("cloud", "one")]), &environment).unwrap();
    assert_eq!(login(&config)["user"]["password"], "007");
}

#[test]
fn the_strongest_source_chooses_how_to_log_in() {
    let env = [("auth_url", "x"), ("auth_type", "password"), ("username", "u"), ("password", "p")];
    let written = [("application_credential_id", "i"), ("application_credential_secret", "s")];
    assert_eq!(login(&resolve(b"", &written, &env).unwrap()), json!({"id": "i", "secret": "s"}));
    assert_eq!(login(&resolve(b"", &[("token", "\u{feff}t\r\n")], &env).unwrap()), "t");
    assert_eq!(login(&resolve(b"", &[], &env).unwrap())["user"]["password"], "p");
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is_quoted() {
    let broken = b"clouds:\n  one:\n    auth:\n      password: hunter2\n     username: [\n";
    let huge = vec![b'#'; 2 << 20];
    for (clouds, written, expected) in [
        (CLOUDS.as_bytes(), ("cloud", "two"), "which has base, one"),
        (broken, ("cloud", "one"), "line 5"),
        ("clouds:\n  one:\n    auth:\u{a0}\n      a: b".as_bytes(), ("cloud", "one"), "no-break"),
        (b"", ("cloud", "two"), "defines no clouds"),
        (b"\xff\xfec\0", ("cloud", "one"), "not UTF-8"),
        (&huge, ("cloud", "one"), "larger than 1 MiB"),
        (b"", ("auth_type", "v3oidcpassword"), "\"oidcpassword\" is not supported"),
        (b"", ("username", "u"), "export OS_PASSWORD"),
    ] {
        let message = resolve(clouds, &[written], &[("auth_url", "x")]).err().unwrap().message;
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_keeps_its_spelling_wherever_it_stands(
        typed in "0[0-9]{1,4}|[0-9]{20,32}|[0-9]{1,3}[.e][0-9]0|0x[0-9a-f]{2}|True|no|[a-zé区]{5,8}",
        is_in_region: bool,
    ) {
        let auth = format!("auth: {{project_id: {typed}}} # für später");
        let place = if is_in_region { "regions:\n    - name: a\n      values:\n        " } else { "" };
        let text = format!("clouds:\n  one:\n    {place}{auth}\n");
        let config = resolve(text.as_bytes(), &[("cloud", "one")], &[("auth_url", "x"), ("username", "u")]);
        prop_assert_eq!(config.unwrap().project, Some(json!({"id": typed})));
    }

    #[test]
    fn no_mistake_beside_a_password_gets_it_quoted(
        key in "auth|regions|verify|auth:\n      password|regions:\n    - values",
        before in "[*&!|>%@`\"'\\[{ -]{0,2}",
        after in "[:#,\"'\\]} \\\\]{0,3}",
    ) {
        let text = format!("clouds:\n  one:\n    {key}: {before}hunter2{after}\n");
        let written = [("cloud", "one"), ("insecure", "true")];
        if let Err(error) = resolve(text.as_bytes(), &written, &[("auth_url", "x"), ("username", "u")]) {
            prop_assert!(!error.message.contains("hunter2"), "{}", error.message);
        }
    }
}
